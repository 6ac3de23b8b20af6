file(GLOB inspection_sources CONFIGURE_DEPENDS *.cpp)
target_sources(tailfin_agent PRIVATE ${inspection_sources})
