find_package(tomlplusplus REQUIRED)

tailfin_library(tailfin_toml PUBLIC tailfin_base tomlplusplus::tomlplusplus)
