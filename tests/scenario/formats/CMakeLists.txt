# Debian ships pprof as source.
set(pprof ${PROJECT_BINARY_DIR}/tests/pprof)
add_custom_command(OUTPUT ${pprof}
  COMMAND ${CMAKE_COMMAND} -E env GO111MODULE=off GOPATH=/usr/share/gocode CGO_ENABLED=0
          GOCACHE=${CMAKE_CURRENT_BINARY_DIR}/go-cache go build -o ${pprof} github.com/google/pprof)
add_custom_target(pprof_tool DEPENDS ${pprof})

tailfin_test(formats_scenarios
  SOURCES exports_test.cpp foreign_test.cpp jdk_test.cpp verbs_test.cpp
  LIBRARIES tailfin_format_samples Boost::json
  DEPENDS tailfin jfr_programs pprof_tool)
