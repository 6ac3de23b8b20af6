tailfin_test(runtimes_test
  SOURCES fixture.cpp go_and_node_test.cpp late_names_test.cpp python_test.cpp
  DEPENDS tailfin tailfind tailfin_agent spender)
