tailfin_agent_library(tailfin_agent_patch USES tailfin_agent_native
  SMALL code_space.cpp loaded_modules.cpp patch*.cpp probe_table.cpp tracer.cpp)
# It runs while the host's vector registers hold arguments and results.
set_source_files_properties(quick_hooks.cpp PROPERTIES
  COMPILE_OPTIONS "-mgeneral-regs-only;-O2;-fno-sanitize=all;-fno-stack-protector"
  SKIP_PRECOMPILE_HEADERS ON)
