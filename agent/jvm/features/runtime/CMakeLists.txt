file(GLOB runtime_sources CONFIGURE_DEPENDS *.cpp)
target_sources(tailfin_agent PRIVATE ${runtime_sources})
