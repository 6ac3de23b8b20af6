tailfin_test(admission_test SOURCES admission_queue_test.cpp LIBRARIES tailfin_daemon LABEL core)
