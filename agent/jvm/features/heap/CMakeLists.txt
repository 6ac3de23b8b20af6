file(GLOB heap_sources CONFIGURE_DEPENDS *.cpp)
target_sources(tailfin_agent PRIVATE ${heap_sources})
