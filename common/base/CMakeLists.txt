tailfin_library(tailfin_base PUBLIC fmt::fmt PRIVATE Boost::headers)

tailfin_add_folders(*)
