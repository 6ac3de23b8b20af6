tailfin_test(jvm_events_test
  SOURCES events_test.cpp ../jvm/jvm_fixture.cpp
  DEPENDS tailfin tailfind tailfin_agent event_programs
  LABEL jvm)
