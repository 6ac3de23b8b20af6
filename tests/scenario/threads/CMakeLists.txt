tailfin_test(native_threads_test
  SOURCES native_test.cpp time_test.cpp crash_test.cpp listing.cpp
  LIBRARIES Boost::json
  DEPENDS tailfin tailfind tailfin_agent tangle waiter crasher)
tailfin_test(jvm_threads_test
  SOURCES jvm_test.cpp troubles_test.cpp listing.cpp ../jvm/jvm_fixture.cpp
  LIBRARIES Boost::json
  DEPENDS tailfin tailfind tailfin_agent java_programs waiter
  LABEL jvm)
tailfin_full_size(jvm_threads_test ThreadsOfAJvm.InventsNoFrameWhileCodeComesAndGoes
  TAILFIN_TEST_THREAD_DUMPS=10000)
