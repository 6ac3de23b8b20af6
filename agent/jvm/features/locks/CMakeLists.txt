file(GLOB lock_sources CONFIGURE_DEPENDS *.cpp)
target_sources(tailfin_agent PRIVATE ${lock_sources})

tailfin_embed_java(park_hook.cpp TAILFIN_REBINDER_FILE tailfin/Rebinder.class
  SOURCES java/Rebinder.java)
