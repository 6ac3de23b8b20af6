tailfin_test(jvm_metadata_test
  SOURCES metadata_test.cpp
    ${PROJECT_SOURCE_DIR}/agent/jvm/vm/fault_guard.cpp ${PROJECT_SOURCE_DIR}/agent/jvm/vm/metadata.cpp)
target_include_directories(jvm_metadata_test SYSTEM PRIVATE
  ${TAILFIN_JDK_INCLUDE} ${TAILFIN_JDK_INCLUDE}/linux)
