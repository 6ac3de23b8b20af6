# A user's project. With TAILFIN_SOURCE it fetches Tailfin; without, it finds an install.
cmake_minimum_required(VERSION 3.22)
project(Consumer C)

if(TAILFIN_SOURCE)
  include(FetchContent)
  FetchContent_Declare(Tailfin SOURCE_DIR ${TAILFIN_SOURCE})
  FetchContent_MakeAvailable(Tailfin)
  # Only to make the test quick.
  target_compile_options(tailfin_agent_options INTERFACE -O0)
  target_precompile_headers(tailfin_agent_precompiled PRIVATE
    <agent/core/agent.hpp> <agent/core/writer.hpp>)
else()
  find_package(Tailfin 0.1 REQUIRED)
endif()

if(CMAKE_BUILD_TYPE)
  message(FATAL_ERROR "Tailfin chose this project's build type")
endif()

add_executable(app app.c)
target_link_libraries(app PRIVATE Tailfin::tailfin)
