tailfin_add_folders(*)
