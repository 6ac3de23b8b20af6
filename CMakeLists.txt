cmake_minimum_required(VERSION 3.22)
project(Tailfin VERSION 0.1.0 LANGUAGES C CXX)

option(TAILFIN_TESTS "Build the tests and benchmarks" OFF)
option(TAILFIN_WERROR "Treat warnings as errors" OFF)
set(TAILFIN_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Java.cmake)
include(cmake/Precompiled.cmake)

tailfin_add_folders(proto format agent daemon tools)
tailfin_use_precompiled_headers(format daemon tools)

if(TAILFIN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
