# The agent may use this target and no other.
add_library(tailfin_wire INTERFACE)
