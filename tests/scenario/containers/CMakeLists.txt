tailfin_test(containers_test
  SOURCES attach_test.cpp cgroup_test.cpp files_test.cpp
  LIBRARIES tailfin_symbols
  DEPENDS tailfin tailfind tailfin_agent java_programs stacks_programs)
