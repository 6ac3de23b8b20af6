tailfin_test(triggers_test
  SOURCES snapshots_test.cpp threads_test.cpp triggers_test.cpp
  LIBRARIES Boost::json
  DEPENDS tailfin tailfind tailfin_agent shop_programs host
  LABEL jvm)
