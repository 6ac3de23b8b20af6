pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libdw libelf)
find_package(LibLZMA REQUIRED)
find_package(ZLIB REQUIRED)
find_library(IBERTY_LIBRARY iberty REQUIRED)

tailfin_library(tailfin_symbols
  PUBLIC tailfin_process tailfin_settings tailfin_walk_native PkgConfig::ELFUTILS
  PRIVATE LibLZMA::LibLZMA ZLIB::ZLIB ${IBERTY_LIBRARY})
