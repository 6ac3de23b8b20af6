tailfin_agent_library(tailfin_jvm_inspection USES tailfin_jvm_vm SMALL *.cpp)
