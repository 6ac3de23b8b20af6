tailfin_agent_library(tailfin_jvm_profile USES tailfin_jvm_instrument
  SMALL call_targets.cpp counter_plan.cpp hot_rounds.cpp profile_probes.cpp profiler.cpp
    twin_code.cpp)

tailfin_embed_java(tailfin_jvm_profile profile_hooks.cpp TAILFIN_PROFILE_CLASS_FILE
  java/lang/TailfinProfile.class SOURCES java/TailfinProfile.java USES_JDK_INTERNALS)
