# Headers only, and only the standard library, since the agent uses them.
add_library(tailfin_settings INTERFACE)
