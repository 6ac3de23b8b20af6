tailfin_bench(report SOURCES report.cpp LIBRARIES tailfin_analysis_support)
