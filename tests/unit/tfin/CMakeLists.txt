tailfin_test(tfin_test SOURCES tfin_test.cpp LIBRARIES rapidcheck LABEL core)
