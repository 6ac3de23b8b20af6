tailfin_test(runtime_test SOURCES runtime_test.cpp LIBRARIES tailfin_runtime LABEL core)
