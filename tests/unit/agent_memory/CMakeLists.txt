tailfin_test(agent_memory_test
  SOURCES float_text_test.cpp heap_test.cpp own_memory_test.cpp stream_test.cpp
  LIBRARIES tailfin_agent_core)
