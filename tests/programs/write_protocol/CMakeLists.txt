add_executable(stepped_writer stepped_writer.c)
set_target_properties(stepped_writer PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
target_link_libraries(stepped_writer PRIVATE tailfin_agent)

set(class ${PROJECT_BINARY_DIR}/tests/write_protocol/SteppedWriter.class)
add_custom_command(OUTPUT ${class}
  COMMAND ${TAILFIN_TEST_JDK}/bin/javac -source 8 -target 8 -Xlint:all,-options -Werror
          -d ${PROJECT_BINARY_DIR}/tests/write_protocol ${CMAKE_CURRENT_SOURCE_DIR}/SteppedWriter.java
  DEPENDS SteppedWriter.java)
add_custom_target(stepped_java_writer ALL DEPENDS ${class})
