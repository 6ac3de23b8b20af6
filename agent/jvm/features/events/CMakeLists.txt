tailfin_agent_library(tailfin_jvm_events USES tailfin_jvm_instrument
  SMALL call_sites.cpp older_classes.cpp)

file(GLOB java_sources CONFIGURE_DEPENDS java/*.java)
tailfin_embed_java(tailfin_jvm_events natives.cpp TAILFIN_EVENT_CLASSES java/lang/TailfinEvent
  SOURCES ${java_sources} USES_JDK_INTERNALS)
