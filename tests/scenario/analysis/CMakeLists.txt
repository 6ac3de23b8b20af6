add_library(tailfin_analysis_support STATIC browser.cpp builder.cpp)
tailfin_test_code(tailfin_analysis_support)
target_link_libraries(tailfin_analysis_support PUBLIC tailfin_test_support tailfin_export PRIVATE Boost::json)

tailfin_test(analysis_scenarios
  SOURCES answers_test.cpp explain_test.cpp live_test.cpp page_test.cpp report_test.cpp
  LIBRARIES tailfin_analysis_support
  DEPENDS tailfin tailfind tailfin_agent emitter regression
  ALONE Live.TheGate*)
tailfin_full_size(analysis_scenarios Live.TheGateTellsARegressionFromNoise TAILFIN_TEST_COMPARISONS=50)
