tailfin_test(messages_test SOURCES messages_test.cpp LIBRARIES tailfin_wire)
