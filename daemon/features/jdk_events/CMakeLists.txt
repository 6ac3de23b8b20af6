target_sources(tailfin_daemon PRIVATE
  import.cpp imported_chunks.cpp importer.cpp jfr_repository.cpp selection.cpp)
target_link_libraries(tailfin_daemon PUBLIC tailfin_jfr)
