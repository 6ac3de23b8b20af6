get_filename_component(jdk ${TAILFIN_JDK_INCLUDE} DIRECTORY)
find_program(TAILFIN_JAVAC javac HINTS ${jdk}/bin REQUIRED)

# The classes become part of java.base and use the JDK's internals. As Java 8 they compile without
# regard to modules.
file(GLOB java_sources CONFIGURE_DEPENDS java/*.java)
set(prefix ${CMAKE_CURRENT_BINARY_DIR}/hooks/java/lang/TailfinEvent)
set(classes ${prefix}s.class ${prefix}Type.class ${prefix}Writer.class)
add_custom_command(OUTPUT ${classes}
  COMMAND ${TAILFIN_JAVAC} -source 8 -target 8 -XDignore.symbol.file -Xlint:all,-options
          $<$<BOOL:${TAILFIN_WERROR}>:-Werror> -encoding UTF-8 -g:none -d hooks ${java_sources}
  COMMAND_EXPAND_LISTS
  DEPENDS ${java_sources})
add_custom_target(tailfin_event_classes DEPENDS ${classes})
add_dependencies(tailfin_agent tailfin_event_classes)
set_source_files_properties(natives.cpp TARGET_DIRECTORY tailfin_agent PROPERTIES
  OBJECT_DEPENDS "${classes}"
  COMPILE_DEFINITIONS TAILFIN_EVENT_CLASSES="${prefix}")

file(GLOB event_sources CONFIGURE_DEPENDS *.cpp)
target_sources(tailfin_agent PRIVATE ${event_sources})
