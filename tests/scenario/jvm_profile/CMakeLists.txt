tailfin_test(jvm_profile_test
  SOURCES profile_test.cpp ../jvm/jvm_fixture.cpp
  DEPENDS tailfin tailfind tailfin_agent profiled_programs
  LABEL jvm)
