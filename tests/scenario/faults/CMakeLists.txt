add_library(shifted_clocks MODULE shifted_clocks.c)
set_target_properties(shifted_clocks PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
tailfin_test(faults_test
  SOURCES ${sources} ../core/recorder.cpp
  LIBRARIES tailfin_daemon tailfin_input
  DEPENDS tailfin tailfind emitter shifted_clocks)
