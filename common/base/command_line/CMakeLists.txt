tailfin_library(tailfin_command_line
  PUBLIC tailfin_base PRIVATE tailfin_process tailfin_settings CLI11::CLI11)
