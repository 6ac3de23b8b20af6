cmake_minimum_required(VERSION 3.22)
project(Tailfin VERSION 0.2.0 LANGUAGES C CXX
  DESCRIPTION "flight recorder for JVM and native processes")

include(CMakeDependentOption)
string(COMPARE EQUAL ${PROJECT_IS_TOP_LEVEL} OFF is_subproject)
option(TAILFIN_API_ONLY "Build only libtailfin.so, for C and C++; it needs no JDK, and only xxhash.h"
  ${is_subproject})
cmake_dependent_option(TAILFIN_TESTS "Build the tests and benchmarks" OFF "NOT TAILFIN_API_ONLY" OFF)
option(TAILFIN_WERROR "Treat warnings as errors" OFF)
set(TAILFIN_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

include(cmake/Toolchain.cmake)
include(cmake/Joined.cmake)
include(cmake/Portable.cmake)
if(TAILFIN_API_ONLY)
  tailfin_add_folders(common/settings common/walk/* common/process/sandbox format/wire agent)
  return()
endif()

include(cmake/Dependencies.cmake)
include(cmake/Java.cmake)
include(cmake/Precompiled.cmake)

tailfin_add_folders(proto common format agent daemon tools packaging)
tailfin_build_quickly(common format daemon tools)

if(TAILFIN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
