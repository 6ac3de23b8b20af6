# The daemon and the command line tool take the same flags.
tailfin_library(tailfin_retention PUBLIC tailfin_command_line tailfin_proto_control)
