tailfin_library(tailfin_tfin
  PUBLIC tailfin_model
  PRIVATE tailfin_proto_recording PkgConfig::ZSTD PkgConfig::XXHASH)
# Their loops run over every cell; GCC vectorises them only at this level.
set_source_files_properties(columns.cpp width_code.cpp PROPERTIES
  COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
