# `tailfin doctor` names a process's container too.
add_library(tailfin_cgroup STATIC cgroup.cpp memory_watch.cpp)
target_link_libraries(tailfin_cgroup PUBLIC tailfin_base)

target_sources(tailfin_daemon PRIVATE outposts.cpp socket_folder.cpp)
target_link_libraries(tailfin_daemon PUBLIC tailfin_cgroup)
