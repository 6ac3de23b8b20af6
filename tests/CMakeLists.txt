find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

find_path(TAILFIN_TEST_JDK bin/javac NO_DEFAULT_PATH REQUIRED DOC "The JDK that tests use"
  PATHS /usr/lib/jvm/java-17-openjdk-amd64 /usr/lib/jvm/default-java)

# The tests with the label `core`, which also run under the sanitizers.
add_custom_target(core_tests)

add_library(tailfin_test_precompiled OBJECT ${PROJECT_BINARY_DIR}/precompiled.cpp)
target_compile_options(tailfin_test_precompiled PRIVATE -O0)
target_link_libraries(tailfin_test_precompiled PRIVATE fmt::fmt GTest::gmock)
target_precompile_headers(tailfin_test_precompiled PRIVATE ${TAILFIN_COMMON_HEADERS} <gmock/gmock.h>)

# Test code is not what is measured, and builds three times faster unoptimised.
function(tailfin_test_code target)
  target_compile_options(${target} PRIVATE -O0)
  target_link_libraries(${target} PRIVATE GTest::gmock)  # The precompiled headers need its flags.
  target_precompile_headers(${target} REUSE_FROM tailfin_test_precompiled)
  tailfin_join_sources(${target})
endfunction()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(tailfin_test_support STATIC ${support_sources})
tailfin_test_code(tailfin_test_support)
target_link_libraries(tailfin_test_support PUBLIC tailfin_tfin tailfin_process GTest::gmock)
target_compile_definitions(tailfin_test_support PRIVATE
  TAILFIN_BUILD_DIR="${PROJECT_BINARY_DIR}"
  TAILFIN_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  TAILFIN_TEST_JDK="${TAILFIN_TEST_JDK}")

# tailfin_test(NAME SOURCES ... [LIBRARIES ...] [DEPENDS ...] [LABEL ...] [ALONE FILTER]
#              [PROPERTIES ...])
# The tests in FILTER compare profiles, which a neighbour would blur, so they run by themselves.
function(tailfin_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL;ALONE" "SOURCES;LIBRARIES;DEPENDS;PROPERTIES")
  add_executable(${name} ${arg_SOURCES})
  tailfin_test_code(${name})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(${name} PRIVATE tailfin_test_support GTest::gtest_main ${arg_LIBRARIES})
  if(arg_DEPENDS)
    add_dependencies(${name} ${arg_DEPENDS})
  endif()
  if(arg_LABEL STREQUAL core)
    add_dependencies(core_tests ${name})
  endif()
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    TEST_FILTER "*-${arg_ALONE}" PROPERTIES TIMEOUT 300 ${arg_PROPERTIES} LABELS "${arg_LABEL}")
  if(arg_ALONE)
    gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
      TEST_FILTER "${arg_ALONE}" PROPERTIES TIMEOUT 300 RUN_SERIAL ON ${arg_PROPERTIES}
      LABELS "${arg_LABEL}")
  endif()
endfunction()

# tailfin_full_size(PROGRAM TEST VARIABLE=VALUE)
# The test once more as Full.TEST, with a variable that it gives to `Scale`. Only
# `tools/test.sh --full` runs these.
function(tailfin_full_size program test size)
  add_test(NAME Full.${test} CONFIGURATIONS full COMMAND ${program} --gtest_filter=${test})
  set_tests_properties(Full.${test} PROPERTIES ENVIRONMENT ${size} LABELS full TIMEOUT 3600
    RUN_SERIAL ON SKIP_REGULAR_EXPRESSION "\\[  SKIPPED \\]"
    FAIL_REGULAR_EXPRESSION "Running 0 tests")
endfunction()

tailfin_add_folders(programs programs/* unit/* scenario/* model bench fuzz soak)

# Their scripts compile these.
file(GLOB_RECURSE differential_sources CONFIGURE_DEPENDS differential/*.c clean_root/*.c)
tailfin_only_lint(differential_lint ${differential_sources})
