find_package(ZLIB REQUIRED)

tailfin_library(tailfin_export
  PUBLIC tailfin_model Boost::json
  PRIVATE tailfin_proto_perfetto tailfin_proto_pprof ZLIB::ZLIB)
