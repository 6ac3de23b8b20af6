find_package(SQLite3 REQUIRED)

tailfin_library(tailfin_analysis PUBLIC tailfin_export PRIVATE tailfin_threads Boost::headers SQLite::SQLite3)
