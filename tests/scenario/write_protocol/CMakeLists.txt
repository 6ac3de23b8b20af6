tailfin_test(write_protocol_test LABEL jvm
  SOURCES conformance_test.cpp stepper.cpp
  LIBRARIES tailfin_pool_reader
  DEPENDS tailfin tailfind tailfin_agent stepped_writer stepped_java_writer)
