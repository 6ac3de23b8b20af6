file(GLOB sources CONFIGURE_DEPENDS *.cpp)
tailfin_test(ingest_test
  SOURCES ${sources}
  LIBRARIES tailfin_ingest tailfin_triggers tailfin_fake_agent
  LABEL core)
