tailfin_agent_library(tailfin_agent_platform USES tailfin_wire
  SMALL fork_lock.cpp hook_table.cpp import_hooks.cpp link_maps.cpp os_threads.cpp)
