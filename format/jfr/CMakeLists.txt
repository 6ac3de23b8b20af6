add_library(tailfin_jfr STATIC
  chunk_reader.cpp
  clock.cpp
  element.cpp
  encoding.cpp
  live_reader.cpp
  pools.cpp
  reader.cpp
  records.cpp
  schema.cpp
  type_catalog.cpp
  type_preview.cpp
  value_reader.cpp
  value_writer.cpp
  vocabulary.cpp
  writer.cpp)
target_link_libraries(tailfin_jfr PUBLIC tailfin_model)
