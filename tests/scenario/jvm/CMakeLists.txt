file(GLOB sources CONFIGURE_DEPENDS *.cpp)
tailfin_test(jvm_test
  SOURCES ${sources}
  DEPENDS tailfin tailfind tailfin_agent java_programs
  LABEL jvm)
