file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tailfin_views OBJECT ${sources})
target_link_libraries(tailfin_views PUBLIC tailfin_analysis)
