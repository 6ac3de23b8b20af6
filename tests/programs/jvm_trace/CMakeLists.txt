file(GLOB java_sources CONFIGURE_DEPENDS *.java)
set(jar ${PROJECT_BINARY_DIR}/tests/traced.jar)
set(context_jar ${PROJECT_BINARY_DIR}/share/java/tailfin-context.jar)
add_custom_command(OUTPUT ${jar}
  COMMAND ${CMAKE_COMMAND} -E rm -rf classes
  COMMAND ${TAILFIN_TEST_JDK}/bin/javac --release 8 -Xlint:all,-options -Werror -encoding UTF-8 -g
          -cp ${context_jar} -d classes ${java_sources}
  COMMAND ${TAILFIN_TEST_JDK}/bin/jar cf ${jar} -C classes .
  DEPENDS ${java_sources} ${context_jar})
add_custom_target(traced_programs ALL DEPENDS ${jar})
add_dependencies(traced_programs tailfin_context_jar)
