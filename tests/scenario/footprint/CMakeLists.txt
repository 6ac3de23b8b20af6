file(GLOB sources CONFIGURE_DEPENDS *.cpp)
tailfin_test(footprint_test
  SOURCES ${sources}
  DEPENDS tailfin tailfind tailfin_agent footprint footprint_linked java_programs
  LABEL jvm)
