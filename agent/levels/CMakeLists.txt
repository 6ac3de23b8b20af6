tailfin_agent_library(tailfin_agent_levels USES tailfin_agent_crash tailfin_agent_sampling
  SMALL late_modules.cpp level.cpp light_levels.cpp load_mode.cpp)
