target_sources(tailfin_command_line PRIVATE completion.cpp manual.cpp)
