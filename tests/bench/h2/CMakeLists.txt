add_custom_command(OUTPUT classes/Shop.class
  COMMAND ${TAILFIN_TEST_JDK}/bin/javac -Xlint:all -Werror -d classes
          ${CMAKE_CURRENT_SOURCE_DIR}/Shop.java
  DEPENDS Shop.java)
add_custom_target(h2_shop DEPENDS classes/Shop.class)
tailfin_bench(h2 SOURCES h2_bench.cpp DEPENDS h2_shop)
