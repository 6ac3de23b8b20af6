tailfin_bench(host SOURCES host_bench.cpp DEPENDS tailfind spender)
set_target_properties(bench_host PROPERTIES EXCLUDE_FROM_ALL ON)
