tailfin_bench(jvm_samples SOURCES jvm_samples_bench.cpp DEPENDS tailfind tailfin_agent)
