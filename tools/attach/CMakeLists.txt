file(GLOB attach_sources CONFIGURE_DEPENDS *.cpp)
add_library(tailfin_attach STATIC ${attach_sources})
target_link_libraries(tailfin_attach PUBLIC tailfin_base tailfin_cgroup tailfin_symbols)
target_link_libraries(tailfin PRIVATE tailfin_attach tailfin_cgroup)
