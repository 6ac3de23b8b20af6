tailfin_test(packaging_scenarios
  SOURCES linking_test.cpp packages_test.cpp usage_test.cpp
  DEPENDS tailfin tailfin_manual tailfin_context_jar)

# The tests build it in a project of its own; this tells the linter how.
add_library(packaging_consumer OBJECT EXCLUDE_FROM_ALL consumer/app.c)
target_link_libraries(packaging_consumer PRIVATE Tailfin::tailfin)
