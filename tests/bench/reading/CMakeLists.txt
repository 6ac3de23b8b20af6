tailfin_bench(reading SOURCES reading_bench.cpp DEPENDS jfr_programs)
