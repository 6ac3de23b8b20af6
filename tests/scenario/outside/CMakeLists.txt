tailfin_test(outside_test
  SOURCES coverage_test.cpp fixture.cpp levels_test.cpp restart_test.cpp tree_test.cpp
  LIBRARIES tailfin_fake_agent
  DEPENDS tailfin tailfind tailfin_agent spender spender_static spender_32 shapes shapes_static
    shapes_tsan)
tailfin_full_size(outside_test "RandomPrograms.*" TAILFIN_TEST_PROGRAMS=25)
