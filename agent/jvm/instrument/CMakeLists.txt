tailfin_agent_library(tailfin_jvm_instrument USES tailfin_classfile tailfin_jvm_vm
  SMALL loaded_classes.cpp near_names.cpp own_classes.cpp transformer.cpp)
