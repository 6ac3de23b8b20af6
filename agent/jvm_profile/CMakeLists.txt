get_filename_component(jdk ${TAILFIN_JDK_INCLUDE} DIRECTORY)
find_program(TAILFIN_JAVAC javac HINTS ${jdk}/bin REQUIRED)

# The class becomes part of java.base and uses the JDK's internals. As Java 8 it compiles without
# regard to modules.
set(class ${CMAKE_CURRENT_BINARY_DIR}/hooks/java/lang/TailfinProfile.class)
add_custom_command(OUTPUT ${class}
  COMMAND ${TAILFIN_JAVAC} -source 8 -target 8 -XDignore.symbol.file -Xlint:all,-options
          $<$<BOOL:${TAILFIN_WERROR}>:-Werror> -encoding UTF-8 -g:none -d hooks
          ${CMAKE_CURRENT_SOURCE_DIR}/java/TailfinProfile.java
  COMMAND_EXPAND_LISTS
  DEPENDS java/TailfinProfile.java)
add_custom_target(tailfin_profile_class DEPENDS ${class})
add_dependencies(tailfin_agent tailfin_profile_class)
set_source_files_properties(profile_hooks.cpp TARGET_DIRECTORY tailfin_agent PROPERTIES
  OBJECT_DEPENDS ${class}
  COMPILE_DEFINITIONS TAILFIN_PROFILE_CLASS_FILE="${class}")

file(GLOB profile_sources CONFIGURE_DEPENDS *.cpp)
target_sources(tailfin_agent PRIVATE ${profile_sources})
