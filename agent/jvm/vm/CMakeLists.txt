tailfin_agent_library(tailfin_jvm_vm USES tailfin_agent_levels tailfin_jdk_headers tailfin_sandbox
  tailfin_walk_hotspot
  SMALL class_archive.cpp feature.cpp launch_hook.cpp perf_counters.cpp vm_events.cpp vm_flags.cpp
    vm_structs.cpp)
