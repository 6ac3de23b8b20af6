add_executable(tailfind main.cpp)
target_link_libraries(tailfind PRIVATE tailfin_daemon)
install(TARGETS tailfind RUNTIME DESTINATION bin)

# The command line tool takes the same flags.
add_library(tailfin_retention STATIC retention.cpp)
target_link_libraries(tailfin_retention PUBLIC tailfin_command_line tailfin_proto_control)

file(GLOB daemon_sources CONFIGURE_DEPENDS log.cpp readiness.cpp control/*.cpp ingest/*.cpp
  repository/*.cpp triggers/*.cpp)
add_library(tailfin_daemon OBJECT ${daemon_sources})
target_link_libraries(tailfin_daemon PUBLIC
  tailfin_symbols tailfin_tfin tailfin_jfr tailfin_proto_control Boost::headers spdlog::spdlog
  Threads::Threads PkgConfig::XXHASH tailfin_retention tailfin_toml Boost::json)
# Its loops run over every cell; GCC vectorises them only at this level.
set_source_files_properties(ingest/event_decoder.cpp PROPERTIES
  COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)

tailfin_add_folders(*)

# Clang 14 cannot compile a coroutine with this part of UBSan.
set_source_files_properties(control/event_loop.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
