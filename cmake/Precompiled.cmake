# Parsing the standard library and Google Test is a third of a build, so each is parsed once.
set(TAILFIN_COMMON_HEADERS
  <algorithm> <array> <atomic> <chrono> <cmath> <deque> <filesystem> <functional> <map> <memory>
  <mutex> <optional> <set> <span> <sstream> <string> <thread> <unordered_map> <variant> <vector>
  <fmt/format.h>)
# A compiler that cannot use one reads the headers instead.
add_compile_options(-Wno-error=invalid-pch)

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/precompiled.cpp CONTENT "")
add_library(tailfin_precompiled OBJECT ${PROJECT_BINARY_DIR}/precompiled.cpp)
target_link_libraries(tailfin_precompiled PRIVATE fmt::fmt)
target_precompile_headers(tailfin_precompiled PRIVATE ${TAILFIN_COMMON_HEADERS})

# For every library and program in these folders and below.
function(tailfin_build_quickly)
  foreach(folder IN LISTS ARGN)
    get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
    foreach(target IN LISTS targets)
      get_target_property(type ${target} TYPE)
      if(NOT type MATCHES "INTERFACE_LIBRARY|UTILITY")
        target_precompile_headers(${target} REUSE_FROM tailfin_precompiled)
        tailfin_join_sources(${target})
      endif()
    endforeach()
    get_directory_property(below DIRECTORY ${folder} SUBDIRECTORIES)
    tailfin_build_quickly(${below})
  endforeach()
endfunction()
