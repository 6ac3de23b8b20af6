file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tailfin_cli OBJECT ${sources})
target_link_libraries(tailfin_cli PUBLIC tailfin_analysis tailfin_attach tailfin_explain tailfin_export
  tailfin_input tailfin_jfr tailfin_perf tailfin_report tailfin_retention tailfin_tfin
  tailfin_threads tailfin_toml)
