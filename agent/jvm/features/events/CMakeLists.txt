file(GLOB event_sources CONFIGURE_DEPENDS *.cpp)
target_sources(tailfin_agent PRIVATE ${event_sources})

file(GLOB java_sources CONFIGURE_DEPENDS java/*.java)
tailfin_embed_java(natives.cpp TAILFIN_EVENT_CLASSES java/lang/TailfinEvent
  SOURCES ${java_sources} USES_JDK_INTERNALS)
