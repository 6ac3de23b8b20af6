tailfin_test(memory_test
  SOURCES memory_test.cpp
  LIBRARIES tailfin_analysis_support
  DEPENDS tailfin tailfind tailfin_agent java_programs memory_programs pprof_tool
  LABEL jvm)

tailfin_test(native_hooks_test
  SOURCES native_hooks_test.cpp
  DEPENDS tailfin tailfind tailfin_agent memory_programs)
