# Optional, so that building and testing do not need the peer.
pkg_check_modules(LTTNG IMPORTED_TARGET lttng-ust)
if(LTTNG_FOUND)
  add_executable(lttng_writer lttng_writer.cpp)
  target_link_libraries(lttng_writer PRIVATE PkgConfig::LTTNG ${CMAKE_DL_LIBS})
  set_target_properties(lttng_writer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
  set(lttng_target lttng_writer)
endif()

add_executable(event_writer event_writer.cpp)
target_link_libraries(event_writer PRIVATE tailfin_agent Threads::Threads)

add_executable(requests requests.cpp)
target_link_libraries(requests PRIVATE tailfin_agent Threads::Threads)
set_target_properties(event_writer requests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

tailfin_bench(events SOURCES events_bench.cpp DEPENDS event_writer requests ${lttng_target})
