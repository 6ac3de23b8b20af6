tailfin_test(jvm_harm_test
  SOURCES archive_test.cpp unchanged_test.cpp ../jvm/jvm_fixture.cpp
  DEPENDS tailfin tailfind tailfin_agent harm_programs next_jdk
  LABEL jvm)
