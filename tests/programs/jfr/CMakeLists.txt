# Programs that use the JDK's own recorder and reader, for JDK 11 and later.
file(GLOB java_sources CONFIGURE_DEPENDS *.java)
set(jar ${PROJECT_BINARY_DIR}/tests/jfr-programs.jar)
add_custom_command(OUTPUT ${jar}
  COMMAND ${CMAKE_COMMAND} -E rm -rf classes
  COMMAND ${TAILFIN_TEST_JDK}/bin/javac --release 11 -Xlint:all -Werror -encoding UTF-8 -d classes
          ${java_sources}
  COMMAND ${TAILFIN_TEST_JDK}/bin/jar cf ${jar} -C classes .
  DEPENDS ${java_sources})
add_custom_target(jfr_programs ALL DEPENDS ${jar})
