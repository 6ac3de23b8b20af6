add_executable(tailfind main.cpp)
target_link_libraries(tailfind PRIVATE tailfin_daemon)
install(TARGETS tailfind RUNTIME DESTINATION bin)

file(GLOB daemon_sources CONFIGURE_DEPENDS control/*.cpp ingest/*.cpp features/triggers/*.cpp)
add_library(tailfin_daemon OBJECT ${daemon_sources})
target_link_libraries(tailfin_daemon PUBLIC
  tailfin_symbols tailfin_tfin tailfin_jfr tailfin_proto_control tailfin_runtime tailfin_store
  tailfin_perf Threads::Threads PkgConfig::XXHASH tailfin_retention tailfin_toml)
# Its loops run over every cell; GCC vectorises them only at this level.
set_source_files_properties(ingest/event_decoder.cpp PROPERTIES
  COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)

tailfin_add_folders(* features/*)
