tailfin_library(tailfin_process PUBLIC tailfin_base tailfin_settings)

tailfin_add_folders(*)
