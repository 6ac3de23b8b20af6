tailfin_agent_library(tailfin_agent_crash USES tailfin_agent_native
  SMALL abort_message.cpp other_threads.cpp stream_note.cpp)
