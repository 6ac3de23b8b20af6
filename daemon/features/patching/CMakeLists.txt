find_library(ZYDIS_LIBRARY Zydis REQUIRED)

add_library(tailfin_patching STATIC
  function_index.cpp
  hazards.cpp
  matching.cpp
  places_x86_64.cpp
  planner.cpp
  signatures.cpp)
target_link_libraries(tailfin_patching PUBLIC tailfin_symbols PRIVATE ${ZYDIS_LIBRARY})

target_sources(tailfin_daemon PRIVATE plan_service.cpp)
target_link_libraries(tailfin_daemon PUBLIC tailfin_patching)
