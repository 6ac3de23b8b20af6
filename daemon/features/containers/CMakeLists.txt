target_sources(tailfin_daemon PRIVATE outposts.cpp socket_folder.cpp)
