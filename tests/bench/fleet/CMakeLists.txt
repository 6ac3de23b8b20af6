tailfin_bench(fleet SOURCES fleet_bench.cpp DEPENDS tailfind soak_worker)
set_target_properties(bench_fleet PROPERTIES EXCLUDE_FROM_ALL ON)
