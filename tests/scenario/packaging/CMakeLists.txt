tailfin_test(packaging_scenarios
  SOURCES linking_test.cpp packages_test.cpp usage_test.cpp
  DEPENDS tailfin tailfin_manual tailfin_context_jar)
