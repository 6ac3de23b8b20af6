# `tailfin run` reads a ring too, and `tailfin doctor` tries the filter.
add_library(tailfin_perf_ring STATIC perf_ring.cpp process_filter.cpp processor_sampling.cpp)
target_link_libraries(tailfin_perf_ring PUBLIC tailfin_base)

target_sources(tailfin_daemon PRIVATE
  observations.cpp observer.cpp perf_sampler.cpp process_threads.cpp wall_sampler.cpp)
target_link_libraries(tailfin_daemon PUBLIC tailfin_perf_ring)
