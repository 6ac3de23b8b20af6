add_library(tailfin_format_samples STATIC samples.cpp)
tailfin_test_code(tailfin_format_samples)
target_link_libraries(tailfin_format_samples PUBLIC tailfin_test_support tailfin_jfr)

tailfin_test(formats_test
  SOURCES jfr_test.cpp lane_test.cpp repeat_filter_test.cpp
    time_option_test.cpp ${PROJECT_SOURCE_DIR}/tools/cli/time_option.cpp
  LIBRARIES tailfin_format_samples tailfin_export tailfin_input)
