# Headers only: the walker is generic over memory, and runs in the agent and in the daemon.
add_library(tailfin_walk_native INTERFACE)
