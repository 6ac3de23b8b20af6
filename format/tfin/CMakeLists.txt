target_sources(tailfin_tfin PRIVATE constant_lists.cpp width_code.cpp)
# Its loops run over every cell; GCC vectorises them only at this level.
set_source_files_properties(width_code.cpp TARGET_DIRECTORY tailfin_tfin PROPERTIES
  COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
