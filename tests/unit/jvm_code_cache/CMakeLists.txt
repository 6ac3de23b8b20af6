set(jvm ${PROJECT_SOURCE_DIR}/agent/jvm/vm)
tailfin_test(jvm_code_cache_test
  SOURCES code_cache_test.cpp ${jvm}/code_cache.cpp ${jvm}/fault_guard.cpp ${jvm}/metadata.cpp)
target_include_directories(jvm_code_cache_test SYSTEM PRIVATE
  ${TAILFIN_JDK_INCLUDE} ${TAILFIN_JDK_INCLUDE}/linux)
