tailfin_test(outside_test
  SOURCES fixture.cpp levels_test.cpp restart_test.cpp tree_test.cpp
  LIBRARIES tailfin_fake_agent
  DEPENDS tailfin tailfind tailfin_agent spender spender_static spender_32)
