# Headers only, and only the standard library, since the agent uses them.
add_library(tailfin_wire INTERFACE)
target_link_libraries(tailfin_wire INTERFACE tailfin_settings)
