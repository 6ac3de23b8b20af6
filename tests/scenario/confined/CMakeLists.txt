tailfin_test(confined_test
  SOURCES agent_calls_test.cpp hanging_files_test.cpp hazards_test.cpp old_kernel_test.cpp system_calls.cpp unit_test.cpp
  LIBRARIES tailfin_symbols tailfin_runtime
  DEPENDS tailfin tailfind tailfin_agent confined_programs emitter host java_programs stacks_programs)
