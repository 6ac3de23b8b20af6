tailfin_test(jvm_metadata_test
  SOURCES metadata_test.cpp
    ${PROJECT_SOURCE_DIR}/agent/jvm/fault_guard.cpp ${PROJECT_SOURCE_DIR}/agent/jvm/metadata.cpp)
target_include_directories(jvm_metadata_test SYSTEM PRIVATE
  ${TAILFIN_JDK_INCLUDE} ${TAILFIN_JDK_INCLUDE}/linux)
