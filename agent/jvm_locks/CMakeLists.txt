get_filename_component(jdk ${TAILFIN_JDK_INCLUDE} DIRECTORY)
find_program(TAILFIN_JAVAC javac HINTS ${jdk}/bin REQUIRED)

set(rebinder ${CMAKE_CURRENT_BINARY_DIR}/classes/tailfin/Rebinder.class)
add_custom_command(OUTPUT ${rebinder}
  COMMAND ${TAILFIN_JAVAC} --release 8 -Xlint:all,-options -g:none -d classes
          ${CMAKE_CURRENT_SOURCE_DIR}/java/Rebinder.java
  DEPENDS java/Rebinder.java)
add_custom_target(tailfin_rebinder_class DEPENDS ${rebinder})
add_dependencies(tailfin_agent tailfin_rebinder_class)
set_source_files_properties(park_hook.cpp TARGET_DIRECTORY tailfin_agent PROPERTIES
  OBJECT_DEPENDS ${rebinder}
  COMPILE_DEFINITIONS TAILFIN_REBINDER_FILE="${rebinder}")

target_sources(tailfin_agent PRIVATE lock_events.cpp park_hook.cpp)
