file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tailfin_verbs OBJECT ${sources})
target_link_libraries(tailfin_verbs PUBLIC tailfin_cli)
