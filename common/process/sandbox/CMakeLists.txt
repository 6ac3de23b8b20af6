# Headers only, since the agent and the command line tool must judge a sandbox alike.
add_library(tailfin_sandbox INTERFACE)
