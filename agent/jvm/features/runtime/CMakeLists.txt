tailfin_agent_library(tailfin_jvm_runtime USES tailfin_jvm_vm SMALL *.cpp)
