tailfin_agent_library(tailfin_jvm_waits USES tailfin_jvm_vm SMALL *.cpp)
