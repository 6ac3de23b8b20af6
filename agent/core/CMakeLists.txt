tailfin_agent_library(tailfin_agent_core USES tailfin_agent_platform
  SMALL agent.cpp daemon_socket.cpp hazards.cpp link.cpp traced_methods.cpp)
target_include_directories(tailfin_agent_core PUBLIC ${PROJECT_SOURCE_DIR}/agent/include)
