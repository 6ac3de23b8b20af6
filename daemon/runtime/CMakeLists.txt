tailfin_library(tailfin_runtime
  PUBLIC tailfin_model Threads::Threads PRIVATE tailfin_process Boost::headers Boost::json spdlog::spdlog)

# Clang 14 cannot compile a coroutine with this part of UBSan.
set_source_files_properties(event_loop.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
