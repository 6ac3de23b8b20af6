# How the agent's code is compiled. It runs in other people's processes and in signal handlers.
add_library(tailfin_agent_options INTERFACE)
target_include_directories(tailfin_agent_options INTERFACE ${PROJECT_SOURCE_DIR}/agent/include)
# With any other TLS model, a thread's first use of a thread_local calls malloc.
target_compile_options(tailfin_agent_options INTERFACE
  -ftls-model=initial-exec -fno-exceptions -fno-plt -ffunction-sections -fdata-sections)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # The quick hooks must call nothing, and the crash handler changes its own return address.
  target_compile_options(tailfin_agent_options INTERFACE -mno-outline-atomics -mbranch-protection=none)
endif()

function(tailfin_agent_code target)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:tailfin_agent_options>)
endfunction()

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/precompiled.cpp CONTENT "")
add_library(tailfin_agent_precompiled OBJECT ${PROJECT_BINARY_DIR}/precompiled.cpp)
tailfin_agent_code(tailfin_agent_precompiled)
target_precompile_headers(tailfin_agent_precompiled PRIVATE
  <algorithm> <array> <atomic> <map> <memory> <mutex> <optional> <span> <string> <variant> <vector>)

# tailfin_agent_library(NAME [USES LIBRARY...] [SMALL FILE...])
# The target of a folder of the agent. All its objects go into libtailfin.so, and a unit test can
# link it like any library.
#
# Every recorded process maps the whole of libtailfin.so, and may get only 2 MiB in all. So the
# files that SMALL names or matches are built for size. They are those that run when settings change
# or a class is rewritten, and not for an event or a sample.
function(tailfin_agent_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;SMALL")
  tailfin_library(${name} PUBLIC ${arg_USES})
  tailfin_agent_code(${name})
  target_precompile_headers(${name} REUSE_FROM tailfin_agent_precompiled)
  target_sources(tailfin_agent PRIVATE $<TARGET_OBJECTS:${name}>)
  # The agent that ships stays in single files, since inlining across them would deepen the frames
  # of signal handlers.
  if(TAILFIN_SANITIZE)
    tailfin_join_sources(${name})
  elseif(arg_SMALL)
    file(GLOB small CONFIGURE_DEPENDS ${arg_SMALL})
    set_source_files_properties(${small} PROPERTIES COMPILE_OPTIONS -Os SKIP_PRECOMPILE_HEADERS ON)
  endif()
endfunction()
