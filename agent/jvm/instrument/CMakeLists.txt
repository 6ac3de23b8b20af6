tailfin_agent_library(tailfin_jvm_instrument USES tailfin_classfile tailfin_jvm_vm
  SMALL near_names.cpp transformer.cpp)
