find_package(SQLite3 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tailfin_analysis STATIC ${sources})
target_link_libraries(tailfin_analysis PUBLIC tailfin_export PRIVATE Boost::headers SQLite::SQLite3)

# A view registers itself, so it is linked whether or not anything refers to it.
file(GLOB views CONFIGURE_DEPENDS views/*.cpp)
target_sources(tailfin PRIVATE ${views})
target_link_libraries(tailfin PRIVATE tailfin_analysis)
