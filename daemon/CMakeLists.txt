add_executable(tailfind main.cpp)
target_link_libraries(tailfind PRIVATE tailfin_daemon)
install(TARGETS tailfind RUNTIME DESTINATION bin)

tailfin_add_folders(*)
