# `tailfin run` reads a ring too, and `tailfin doctor` tries the filter.
add_library(tailfin_perf_ring STATIC perf_ring.cpp process_filter.cpp processor_sampling.cpp)
target_link_libraries(tailfin_perf_ring PUBLIC tailfin_base)

target_sources(tailfin_daemon PRIVATE
  hub.cpp hub_records.cpp observations.cpp observer.cpp observer_thread.cpp perf_records.cpp
  process_threads.cpp processor_rings.cpp program.cpp sample_reader.cpp samplers.cpp
  wall_sampler.cpp)
target_link_libraries(tailfin_daemon PUBLIC tailfin_perf_ring)
