tailfin_test(thread_time_test
  SOURCES account_test.cpp heap_test.cpp waits_test.cpp
    ${PROJECT_SOURCE_DIR}/agent/jvm/features/inspection/holder_tree.cpp
  LIBRARIES tailfin_observe tailfin_analysis)
