tailfin_bench(native SOURCES native_bench.cpp
  DEPENDS tailfind tailfin_agent stacks_programs stacks_events host)
