pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libdw libelf)
find_package(LibLZMA REQUIRED)
find_package(ZLIB REQUIRED)
find_library(IBERTY_LIBRARY iberty REQUIRED)
if(TAILFIN_PORTABLE)
  find_package(BZip2 REQUIRED)
  target_link_libraries(PkgConfig::ELFUTILS INTERFACE BZip2::BZip2 LibLZMA::LibLZMA ZLIB::ZLIB)
endif()

tailfin_library(tailfin_symbols
  PUBLIC tailfin_process tailfin_settings tailfin_walk_native PkgConfig::ELFUTILS
  PRIVATE LibLZMA::LibLZMA ZLIB::ZLIB ${IBERTY_LIBRARY})
