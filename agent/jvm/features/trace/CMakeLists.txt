tailfin_agent_library(tailfin_jvm_trace USES tailfin_jvm_instrument SMALL tracer.cpp)

tailfin_embed_java(tailfin_jvm_trace hooks.cpp TAILFIN_HOOK_CLASS_FILE java/lang/TailfinHooks.class
  SOURCES java/TailfinHooks.java)

set(context_jar ${PROJECT_BINARY_DIR}/share/java/tailfin-context.jar)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/java)
add_custom_command(OUTPUT ${context_jar}
  COMMAND ${TAILFIN_JAVAC} --release 8 ${TAILFIN_JAVAC_OPTIONS} -d context
          ${CMAKE_CURRENT_SOURCE_DIR}/java/TraceContext.java
  COMMAND ${TAILFIN_JAR} cf ${context_jar} -C context .
  DEPENDS java/TraceContext.java)
add_custom_target(tailfin_context_jar ALL DEPENDS ${context_jar})
install(FILES ${context_jar} DESTINATION share/java)
