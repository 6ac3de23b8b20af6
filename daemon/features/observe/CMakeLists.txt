file(GLOB sources CONFIGURE_DEPENDS *.cpp)
target_sources(tailfin_daemon PRIVATE ${sources})
