tailfin_test(host_test
  SOURCES host_fixture.cpp run_test.cpp sampling_test.cpp signals_test.cpp
  DEPENDS tailfin host host_static)
