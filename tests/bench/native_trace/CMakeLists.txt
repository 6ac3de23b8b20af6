tailfin_bench(native_trace SOURCES native_trace_bench.cpp
  DEPENDS tailfind tailfin_agent native_trace_programs)
