pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libdw libelf)
find_package(ZLIB REQUIRED)
find_library(IBERTY_LIBRARY iberty REQUIRED)

add_library(tailfin_symbols STATIC
  debug_files.cpp
  debug_info.cpp
  elf_file.cpp
  frame_pointer_x86_64.cpp
  module.cpp
  module_store.cpp
  perf_map.cpp
  process_memory.cpp
  process_symbols.cpp
  process_unwinder.cpp
  symbol_table.cpp
  target_files.cpp)
target_link_libraries(tailfin_symbols
  PUBLIC tailfin_base PkgConfig::ELFUTILS
  PRIVATE ZLIB::ZLIB ${IBERTY_LIBRARY})
