tailfin_test(threads_test SOURCES threads_test.cpp LIBRARIES tailfin_threads)
