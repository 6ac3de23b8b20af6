tailfin_library(tailfin_store
  PUBLIC tailfin_runtime tailfin_tfin tailfin_process tailfin_proto_control
  PRIVATE PkgConfig::XXHASH)
