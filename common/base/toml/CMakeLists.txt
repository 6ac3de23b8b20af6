find_package(tomlplusplus REQUIRED)

tailfin_library(tailfin_toml PUBLIC tailfin_base tailfin_settings tomlplusplus::tomlplusplus)
