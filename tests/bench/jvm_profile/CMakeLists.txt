tailfin_bench(jvm_profile
  SOURCES jvm_profile_bench.cpp
  LIBRARIES tailfin_analysis
  DEPENDS tailfind tailfin_agent profiled_programs)
