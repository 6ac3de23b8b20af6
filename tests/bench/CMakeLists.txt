add_library(tailfin_bench_support STATIC scoreboard.cpp)
target_link_libraries(tailfin_bench_support PUBLIC tailfin_test_support)

# tailfin_bench(SUBJECT SOURCES ... [LIBRARIES ...] [DEPENDS ...]) makes bench/SUBJECT in the build
# folder, where tools/bench.sh finds it.
function(tailfin_bench subject)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;DEPENDS")
  add_executable(bench_${subject} ${arg_SOURCES})
  set_target_properties(bench_${subject} PROPERTIES
    OUTPUT_NAME ${subject} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
  target_link_libraries(bench_${subject} PRIVATE tailfin_bench_support ${arg_LIBRARIES})
  add_dependencies(bench_${subject} tailfin ${arg_DEPENDS})
endfunction()

tailfin_add_folders(*)
