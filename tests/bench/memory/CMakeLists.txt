tailfin_bench(memory SOURCES memory_bench.cpp DEPENDS tailfind tailfin_agent memory_programs)
