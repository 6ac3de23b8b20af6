tailfin_test(memory_test
  SOURCES memory_test.cpp
  LIBRARIES tailfin_analysis_support
  DEPENDS tailfin tailfind tailfin_agent java_programs memory_programs pprof_tool
  LABEL jvm)
