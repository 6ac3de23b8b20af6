tailfin_bench(jvm SOURCES jvm_bench.cpp DEPENDS tailfind tailfin_agent java_programs)
