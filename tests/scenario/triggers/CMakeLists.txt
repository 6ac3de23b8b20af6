tailfin_test(triggers_test
  SOURCES joining_test.cpp rotation_test.cpp snapshots_test.cpp threads_test.cpp triggers_test.cpp
  LIBRARIES Boost::json
  DEPENDS tailfin tailfind tailfin_agent shop_programs host
  LABEL jvm)
foreach(language Java Native)
  tailfin_full_size(triggers_test Triggers.MemoryAndDescriptorsLevelOffOverManyRotations/${language}
    TAILFIN_TEST_ROTATIONS=10000)
endforeach()
