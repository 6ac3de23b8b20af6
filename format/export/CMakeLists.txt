add_library(tailfin_export STATIC
  cells.cpp
  folded.cpp
  json_lines.cpp
  measure.cpp
  ordered_sink.cpp
  plain_text.cpp)
target_link_libraries(tailfin_export PUBLIC tailfin_model PRIVATE Boost::json)
