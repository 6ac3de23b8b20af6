tailfin_add_folders(* walk/*)
