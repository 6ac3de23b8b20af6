tailfin_test(jvm_truth_test
  SOURCES collector_test.cpp thread_test.cpp ../jvm/jvm_fixture.cpp
  DEPENDS tailfin tailfind tailfin_agent java_programs
  LABEL jvm)
