tailfin_agent_library(tailfin_jvm_locks USES tailfin_jvm_instrument)

tailfin_embed_java(tailfin_jvm_locks park_hook.cpp TAILFIN_REBINDER_FILE tailfin/Rebinder.class
  SOURCES java/Rebinder.java)
