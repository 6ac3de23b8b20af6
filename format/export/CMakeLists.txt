find_package(ZLIB REQUIRED)

add_library(tailfin_export STATIC
  cells.cpp
  csv.cpp
  folded.cpp
  gzip_output.cpp
  json_lines.cpp
  measure.cpp
  ordered_sink.cpp
  perfetto.cpp
  plain_text.cpp
  pprof.cpp)
target_link_libraries(tailfin_export
  PUBLIC tailfin_model
  PRIVATE tailfin_proto_perfetto tailfin_proto_pprof Boost::json ZLIB::ZLIB)
