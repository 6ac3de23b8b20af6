# A multi-release jar. The folders 9 and 99 hold the versions of its classes.
file(GLOB base_sources CONFIGURE_DEPENDS *.java)
file(GLOB versioned_sources CONFIGURE_DEPENDS 9/*.java)
set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(jar ${PROJECT_BINARY_DIR}/tests/harm.jar)
set(main_jar ${PROJECT_BINARY_DIR}/tests/harm-main.jar)
set(javac ${TAILFIN_TEST_JDK}/bin/javac --release 11 -Xlint:all,-path -Werror -g -cp classes)
add_custom_command(OUTPUT ${jar} ${main_jar}
  COMMAND ${CMAKE_COMMAND} -E rm -rf classes
  COMMAND ${javac} -d classes ${base_sources}
  COMMAND ${javac} -d classes/META-INF/versions/9 ${versioned_sources}
  COMMAND ${javac} -d classes/META-INF/versions/99 ${here}/99/Edition.java
  COMMAND ${CMAKE_COMMAND} -E copy ${here}/MANIFEST.MF classes/META-INF
  COMMAND ${CMAKE_COMMAND} -E chdir classes ${CMAKE_COMMAND} -E tar cf ${jar} --format=zip META-INF harm
  COMMAND ${TAILFIN_TEST_JDK}/bin/jar cf ${main_jar} -C classes harm/Archived.class
          -C classes harm/Hashes.class
  DEPENDS ${base_sources} ${versioned_sources} 99/Edition.java MANIFEST.MF)
add_custom_target(harm_programs ALL DEPENDS ${jar})

add_library(next_jdk MODULE next_jdk.cpp)
set_target_properties(next_jdk PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
