tailfin_library(tailfin_store
  PUBLIC tailfin_runtime tailfin_tfin tailfin_process tailfin_proto_control
  PRIVATE tailfin_proto_store PkgConfig::XXHASH)
