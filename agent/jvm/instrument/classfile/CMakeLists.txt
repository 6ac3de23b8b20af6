tailfin_agent_library(tailfin_classfile SMALL *.cpp)
