tailfin_test(jvm_trace_test
  SOURCES trace_test.cpp ../jvm/jvm_fixture.cpp
  DEPENDS tailfin tailfind tailfin_agent traced_programs
  LABEL jvm)
