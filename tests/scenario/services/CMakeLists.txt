tailfin_test(services_test
  SOURCES fixture.cpp reading_test.cpp rules_test.cpp selectors_test.cpp servers_test.cpp
  DEPENDS tailfin tailfind tailfin_agent spender java_programs)
