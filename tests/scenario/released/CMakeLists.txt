# The last release is built when a test first needs it, beside the other tests and on one processor.
add_test(NAME BuildTheLastRelease COMMAND ${PROJECT_SOURCE_DIR}/tools/build-released.sh)
set_tests_properties(BuildTheLastRelease PROPERTIES FIXTURES_SETUP released SKIP_RETURN_CODE 3
  ENVIRONMENT CMAKE_BUILD_PARALLEL_LEVEL=1 TIMEOUT 1200 COST 1000)

tailfin_test(released_test SOURCES released_test.cpp
  LIBRARIES Boost::json
  DEPENDS tailfin tailfind tailfin_agent java_programs
  PROPERTIES FIXTURES_REQUIRED released)
