tailfin_library(tailfin_model PUBLIC tailfin_base tailfin_settings)
# Its loops run over every cell; GCC vectorises them only at this level.
set_source_files_properties(batch.cpp PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
