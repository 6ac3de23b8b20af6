tailfin_add_folders(* */*)

# Verbs, views, rules and formats register themselves, so their objects are linked even though nothing
# refers to them.
add_executable(tailfin)
target_link_libraries(tailfin PRIVATE tailfin_cli tailfin_rules tailfin_verbs tailfin_views)
add_dependencies(tailfin tailfind tailfin_agent)
install(TARGETS tailfin RUNTIME DESTINATION bin)
