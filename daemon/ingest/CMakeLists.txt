tailfin_library(tailfin_ingest
  PUBLIC tailfin_store tailfin_runtime tailfin_hotspot tailfin_wire
  PRIVATE tailfin_jfr PkgConfig::XXHASH)
# Its loops run over every cell; GCC vectorises them only at this level.
set_source_files_properties(event_decoder.cpp PROPERTIES
  COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
