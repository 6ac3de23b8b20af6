get_filename_component(jdk ${TAILFIN_JDK_INCLUDE} DIRECTORY)
find_program(TAILFIN_JAVAC javac HINTS ${jdk}/bin REQUIRED)
find_program(TAILFIN_JAR jar HINTS ${jdk}/bin REQUIRED)
set(javac ${TAILFIN_JAVAC} --release 8 -Xlint:all,-options -encoding UTF-8)
if(TAILFIN_WERROR)
  list(APPEND javac -Werror)
endif()

set(hook_class ${CMAKE_CURRENT_BINARY_DIR}/hooks/java/lang/TailfinHooks.class)
add_custom_command(OUTPUT ${hook_class}
  COMMAND ${javac} -g:none -d hooks ${CMAKE_CURRENT_SOURCE_DIR}/java/TailfinHooks.java
  DEPENDS java/TailfinHooks.java)
add_custom_target(tailfin_hook_class DEPENDS ${hook_class})
add_dependencies(tailfin_agent tailfin_hook_class)
set_source_files_properties(hook_class.cpp TARGET_DIRECTORY tailfin_agent PROPERTIES
  OBJECT_DEPENDS ${hook_class}
  COMPILE_DEFINITIONS TAILFIN_HOOK_CLASS_FILE="${hook_class}")

file(GLOB trace_sources CONFIGURE_DEPENDS *.cpp)
target_sources(tailfin_agent PRIVATE ${trace_sources})

set(context_jar ${PROJECT_BINARY_DIR}/share/java/tailfin-context.jar)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/java)
add_custom_command(OUTPUT ${context_jar}
  COMMAND ${javac} -d context ${CMAKE_CURRENT_SOURCE_DIR}/java/TraceContext.java
  COMMAND ${TAILFIN_JAR} cf ${context_jar} -C context .
  DEPENDS java/TraceContext.java)
add_custom_target(tailfin_context_jar ALL DEPENDS ${context_jar})
install(FILES ${context_jar} DESTINATION share/java)
