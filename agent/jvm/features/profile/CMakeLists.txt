file(GLOB profile_sources CONFIGURE_DEPENDS *.cpp)
target_sources(tailfin_agent PRIVATE ${profile_sources})

tailfin_embed_java(profile_hooks.cpp TAILFIN_PROFILE_CLASS_FILE java/lang/TailfinProfile.class
  SOURCES java/TailfinProfile.java USES_JDK_INTERNALS)
