tailfin_bench(crowd SOURCES crowd_bench.cpp DEPENDS tailfind tailfin_agent emitter)
set_target_properties(bench_crowd PROPERTIES EXCLUDE_FROM_ALL ON)
