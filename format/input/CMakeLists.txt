find_package(ZLIB REQUIRED)

tailfin_library(tailfin_input
  PUBLIC tailfin_model Boost::headers
  PRIVATE tailfin_jfr tailfin_tfin ZLIB::ZLIB PkgConfig::XXHASH)
