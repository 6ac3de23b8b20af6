find_package(ZLIB REQUIRED)

add_library(tailfin_input STATIC damage_marker.cpp recording_file.cpp)
target_link_libraries(tailfin_input PUBLIC tailfin_model PRIVATE tailfin_jfr tailfin_tfin ZLIB::ZLIB)
