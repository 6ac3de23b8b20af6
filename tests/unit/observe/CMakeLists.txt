tailfin_test(observe_test SOURCES observe_test.cpp LIBRARIES tailfin_symbols)
