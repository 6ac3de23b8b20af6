file(GLOB attach_sources CONFIGURE_DEPENDS *.cpp)
add_library(tailfin_attach STATIC ${attach_sources})
target_link_libraries(tailfin_attach PUBLIC tailfin_symbols tailfin_sandbox)
target_link_libraries(tailfin PRIVATE tailfin_attach)
