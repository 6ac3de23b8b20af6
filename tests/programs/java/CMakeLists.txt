# One jar, for JDK 8 and later. It is also a Java agent, which retransforms classes.
file(GLOB java_sources CONFIGURE_DEPENDS *.java)
set(jar ${PROJECT_BINARY_DIR}/tests/programs.jar)
add_custom_command(OUTPUT ${jar}
  COMMAND ${CMAKE_COMMAND} -E rm -rf classes
  COMMAND ${TAILFIN_TEST_JDK}/bin/javac --release 8 -Xlint:all,-options -Werror -encoding UTF-8
          -d classes ${java_sources}
  COMMAND ${TAILFIN_TEST_JDK}/bin/jar cfm ${jar} ${CMAKE_CURRENT_SOURCE_DIR}/MANIFEST.MF -C classes .
  DEPENDS ${java_sources} MANIFEST.MF)
add_custom_target(java_programs ALL DEPENDS ${jar})
