file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tailfin_rules OBJECT ${sources})
target_link_libraries(tailfin_rules PUBLIC tailfin_explain)
