file(GLOB java_sources CONFIGURE_DEPENDS *.java)
set(jar ${PROJECT_BINARY_DIR}/tests/profiled.jar)
add_custom_command(OUTPUT ${jar}
  COMMAND ${CMAKE_COMMAND} -E rm -rf classes
  COMMAND ${TAILFIN_TEST_JDK}/bin/javac --release 11 -Xlint:all,-options -Werror -encoding UTF-8 -g
          -d classes ${java_sources}
  COMMAND ${TAILFIN_TEST_JDK}/bin/jar cf ${jar} -C classes .
  DEPENDS ${java_sources})
add_custom_target(profiled_programs ALL DEPENDS ${jar})
