# Not part of the build or the tests: tests/soak/run.sh builds and runs it.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/soak)

add_executable(soak_worker EXCLUDE_FROM_ALL worker.cpp)
target_link_libraries(soak_worker PRIVATE tailfin_agent)

set(java_worker ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/Worker.class)
add_custom_command(OUTPUT ${java_worker}
  COMMAND ${TAILFIN_TEST_JDK}/bin/javac --release 11 -Xlint:all -Werror
          -d ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${CMAKE_CURRENT_SOURCE_DIR}/Worker.java
  DEPENDS Worker.java)

add_executable(soak EXCLUDE_FROM_ALL ledger.cpp soak.cpp ${java_worker})
target_link_libraries(soak PRIVATE tailfin_bench_support tailfin_command_line tailfin_proto_control)
add_dependencies(soak soak_worker)
