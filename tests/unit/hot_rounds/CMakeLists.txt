tailfin_test(hot_rounds_test
  SOURCES hot_rounds_test.cpp ${PROJECT_SOURCE_DIR}/agent/jvm/features/profile/hot_rounds.cpp)
