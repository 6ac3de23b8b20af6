# The agent's own objects, but with the test's operator new.
tailfin_test(agent_memory_test
  SOURCES float_text_test.cpp heap_test.cpp own_memory_test.cpp stream_test.cpp
  LIBRARIES "$<FILTER:$<TARGET_OBJECTS:tailfin_agent>,EXCLUDE,/cxx_runtime|[.][gp]ch$>"
            tailfin_patcher tailfin_classfile
  DEPENDS tailfin_agent)
target_include_directories(agent_memory_test PRIVATE ${PROJECT_SOURCE_DIR}/agent/include)
