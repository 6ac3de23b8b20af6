tailfin_test(patching_test SOURCES patch_test.cpp planner_test.cpp
  LIBRARIES tailfin_patching tailfin_agent_patch DEPENDS native_trace_programs)
