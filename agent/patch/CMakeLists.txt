add_library(tailfin_patcher OBJECT code_space.cpp patch_x86_64.cpp)
set_target_properties(tailfin_patcher PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(tailfin_patcher PRIVATE -fno-exceptions)

target_sources(tailfin_agent PRIVATE
  $<TARGET_OBJECTS:tailfin_patcher>
  call_hooks.cpp
  hooks_x86_64.cpp
  loaded_modules.cpp
  probe_table.cpp
  quick_hooks.cpp
  return_sites.cpp
  value_text.cpp
  tracer.cpp)
# It runs while the host's vector registers hold arguments and results.
set_source_files_properties(quick_hooks.cpp TARGET_DIRECTORY tailfin_agent PROPERTIES
  COMPILE_OPTIONS "-mgeneral-regs-only;-O2;-fno-sanitize=all;-fno-stack-protector"
  SKIP_PRECOMPILE_HEADERS ON)
