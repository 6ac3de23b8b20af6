tailfin_test(identity_test SOURCES identity_test.cpp LIBRARIES tailfin_python LABEL core)
