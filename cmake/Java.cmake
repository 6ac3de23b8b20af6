# The JDK that the agent is built with. The agent finds the JVM's functions at run time.
file(GLOB jdk_includes /usr/lib/jvm/*/include)
find_path(TAILFIN_JDK_INCLUDE jvmti.h
  HINTS /usr/lib/jvm/java-17-openjdk-amd64/include $ENV{JAVA_HOME}/include ${jdk_includes}
  NO_CMAKE_FIND_ROOT_PATH
  DOC "The include folder of JDK 11 or later"
  REQUIRED)
add_library(tailfin_jdk_headers INTERFACE)
target_include_directories(tailfin_jdk_headers SYSTEM INTERFACE
  ${TAILFIN_JDK_INCLUDE} ${TAILFIN_JDK_INCLUDE}/linux)
get_filename_component(jdk ${TAILFIN_JDK_INCLUDE} DIRECTORY)
find_program(TAILFIN_JAVAC javac HINTS ${jdk}/bin REQUIRED)
find_program(TAILFIN_JAR jar HINTS ${jdk}/bin REQUIRED)

set(TAILFIN_JAVAC_OPTIONS -Xlint:all,-options -encoding UTF-8)
if(TAILFIN_WERROR)
  list(APPEND TAILFIN_JAVAC_OPTIONS -Werror)
endif()

# tailfin_embed_java(TARGET FILE.cpp MACRO PATH SOURCES ... [USES_JDK_INTERNALS])
# Compiles the Java sources for FILE.cpp of TARGET, which embeds the classes. There MACRO is a
# string: PATH, within the folder of the classes.
function(tailfin_embed_java target cpp macro path)
  cmake_parse_arguments(PARSE_ARGV 4 arg "USES_JDK_INTERNALS" "" "SOURCES")
  set(language --release 8)
  if(arg_USES_JDK_INTERNALS)
    # As Java 8, a class of java.base compiles without regard to modules.
    set(language -source 8 -target 8 -XDignore.symbol.file)
  endif()
  string(TOLOWER ${macro} name)
  set(classes ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_custom_command(OUTPUT ${classes}.stamp
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${classes}
    COMMAND ${TAILFIN_JAVAC} ${language} ${TAILFIN_JAVAC_OPTIONS} -g:none -d ${classes} ${arg_SOURCES}
    COMMAND ${CMAKE_COMMAND} -E touch ${classes}.stamp
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    DEPENDS ${arg_SOURCES})
  add_custom_target(${name} DEPENDS ${classes}.stamp)
  add_dependencies(${target} ${name})
  set_property(SOURCE ${cpp} APPEND PROPERTY OBJECT_DEPENDS ${classes}.stamp)
  set_property(SOURCE ${cpp} APPEND PROPERTY COMPILE_DEFINITIONS ${macro}="${classes}/${path}")
endfunction()
