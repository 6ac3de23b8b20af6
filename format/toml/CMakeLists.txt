find_package(tomlplusplus REQUIRED)

add_library(tailfin_toml STATIC toml_file.cpp)
target_link_libraries(tailfin_toml PUBLIC tailfin_base tomlplusplus::tomlplusplus)
