# One shop in two languages, with the same methods and commands.
add_executable(shop shop.cpp c_request.c)
set_target_properties(shop PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
target_compile_options(shop PRIVATE -O0)
target_link_libraries(shop PRIVATE tailfin_agent Threads::Threads)

set(jar ${PROJECT_BINARY_DIR}/tests/shop.jar)
set(context_jar ${PROJECT_BINARY_DIR}/share/java/tailfin-context.jar)
add_custom_command(OUTPUT ${jar}
  COMMAND ${TAILFIN_TEST_JDK}/bin/javac --release 8 -Xlint:all,-options -Werror -g
          -cp ${context_jar} -d classes ${CMAKE_CURRENT_SOURCE_DIR}/Shop.java
  COMMAND ${TAILFIN_TEST_JDK}/bin/jar cf ${jar} -C classes .
  DEPENDS Shop.java ${context_jar})
add_custom_target(shop_programs ALL DEPENDS ${jar})
add_dependencies(shop_programs shop tailfin_context_jar)
