tailfin_test(observe_test SOURCES interrupted_code_test.cpp timer_audit_test.cpp observe_test.cpp
  LIBRARIES tailfin_symbols)
