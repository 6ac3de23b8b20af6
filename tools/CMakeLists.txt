# A verb registers itself, so adding one is adding a file.
file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp cli/verbs/*.cpp)
add_executable(tailfin ${cli_sources})
target_link_libraries(tailfin PRIVATE tailfin_perf tailfin_retention tailfin_tfin tailfin_jfr
  tailfin_export tailfin_input tailfin_toml)
add_dependencies(tailfin tailfind tailfin_agent)
install(TARGETS tailfin RUNTIME DESTINATION bin)

tailfin_add_folders(*)
