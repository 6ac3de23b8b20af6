tailfin_test(patching_test SOURCES patch_test.cpp planner_test.cpp
    ${PROJECT_SOURCE_DIR}/agent/core/own_memory.cpp
  LIBRARIES tailfin_patching tailfin_patcher DEPENDS native_trace_programs)
