add_library(tailfin_pool_reader STATIC pool_reader.cpp)
tailfin_test_code(tailfin_pool_reader)
target_link_libraries(tailfin_pool_reader PUBLIC tailfin_test_support)

# The write path with its test points and assertions, which takes the place of the library's own.
# A build with a sanitizer has them anyway. Like the agent, it runs no destructor for an exception.
set(write_path abandoned_writes calls quick_emit stack stream thread_table writer)
list(TRANSFORM write_path REPLACE ".+" "${PROJECT_SOURCE_DIR}/agent/core/\\0.cpp")
add_library(tailfin_checked_writes OBJECT writes.cpp)
if(NOT TAILFIN_SANITIZE)
  target_sources(tailfin_checked_writes PRIVATE ${write_path})
endif()
tailfin_join_sources(tailfin_checked_writes)
target_compile_definitions(tailfin_checked_writes PUBLIC TAILFIN_CHECKED)
target_compile_options(tailfin_checked_writes PRIVATE -O0 -fno-exceptions)
target_link_libraries(tailfin_checked_writes PUBLIC tailfin_agent_core)

tailfin_test(writer_test LABEL core
  SOURCES layout_test.cpp steps_test.cpp writer_test.cpp
  LIBRARIES tailfin_checked_writes tailfin_pool_reader)

# These tests switch stacks and unwind through signal handlers, which the sanitizers cannot follow.
tailfin_test(abandoned_write_test
  SOURCES abandoned_write_test.cpp
  LIBRARIES tailfin_checked_writes tailfin_pool_reader tailfin_agent_native)
