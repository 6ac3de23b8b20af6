# Optional, so that building and testing do not need the peer.
pkg_check_modules(LTTNG IMPORTED_TARGET lttng-ust)
if(LTTNG_FOUND)
  add_executable(lttng_writer lttng_writer.cpp)
  target_link_libraries(lttng_writer PRIVATE PkgConfig::LTTNG ${CMAKE_DL_LIBS})
  set_target_properties(lttng_writer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
  set(lttng_target lttng_writer)
endif()

# Only on request: tools/bench.sh --tracy gives the prefix.
set(TAILFIN_BENCH_TRACY "" CACHE PATH "Where Tracy's client is installed, for the events benchmark")
if(TAILFIN_BENCH_TRACY)
  unset(Tracy_DIR CACHE)
  find_package(Tracy REQUIRED CONFIG PATHS ${TAILFIN_BENCH_TRACY} NO_DEFAULT_PATH)
  add_executable(tracy_writer EXCLUDE_FROM_ALL tracy_writer.cpp)
  target_link_libraries(tracy_writer PRIVATE Tracy::TracyClient)
  set_target_properties(tracy_writer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
  set(tracy_target tracy_writer)
endif()

add_executable(event_writer event_writer.cpp)
target_link_libraries(event_writer PRIVATE tailfin_agent Threads::Threads)
set_target_properties(event_writer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

tailfin_bench(events SOURCES events_bench.cpp
  DEPENDS event_writer requests tailfind ${lttng_target} ${tracy_target})
