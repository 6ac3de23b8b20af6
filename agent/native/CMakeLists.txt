file(GLOB native_sources CONFIGURE_DEPENDS *.cpp)
target_sources(tailfin_agent PRIVATE ${native_sources})
