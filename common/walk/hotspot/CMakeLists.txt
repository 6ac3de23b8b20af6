# Headers only: the walker is generic over memory, and runs in the agent and outside the process.
add_library(tailfin_walk_hotspot INTERFACE)
