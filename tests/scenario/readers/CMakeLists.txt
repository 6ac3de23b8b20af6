tailfin_test(readers_test
  SOURCES raw_chunks.cpp readers_test.cpp ../jvm/jvm_fixture.cpp
  LIBRARIES tailfin_jfr Boost::json
  DEPENDS tailfin tailfind tailfin_agent java_programs
  LABEL jvm)
