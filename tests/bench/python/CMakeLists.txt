tailfin_bench(python SOURCES python_bench.cpp DEPENDS tailfind)
set_target_properties(bench_python PROPERTIES EXCLUDE_FROM_ALL ON)
