tailfin_bench(threads SOURCES threads_bench.cpp DEPENDS tailfind tailfin_agent java_programs)
