tailfin_test(native_trace_test SOURCES native_trace_test.cpp stock_test.cpp
  DEPENDS tailfin tailfind tailfin_agent native_trace_programs)
