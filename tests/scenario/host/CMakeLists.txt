tailfin_test(host_test
  SOURCES host_fixture.cpp run_test.cpp sampling_test.cpp signals_test.cpp
  DEPENDS tailfin host host_static
  ALONE Running.ALargeProcessForks*)
tailfin_full_size(host_test Running.ALargeProcessForksAsFastAsEver TAILFIN_TEST_FORK_MEGABYTES=3072)
