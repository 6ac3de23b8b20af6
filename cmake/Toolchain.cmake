set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
else()
  # The agent runs in signal handlers and on small stacks, so it is built as it is tested, however
  # the project around it is.
  set_directory_properties(PROPERTIES COMPILE_OPTIONS "-O2;-Wno-error" LINK_OPTIONS "")
  add_compile_definitions(NDEBUG)
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
  set(CMAKE_UNITY_BUILD OFF)
endif()
# Line tables are enough to profile and debug a crash, and build much faster than full debug data.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1 -DNDEBUG")

# The build tree has the shape of an install, so programs find each other the same way in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_options(-Wall -Wextra $<$<BOOL:${TAILFIN_WERROR}>:-Werror>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  add_compile_options(-fsigned-char -Wno-psabi)
elseif(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  message(FATAL_ERROR "Tailfin runs on x86_64 and aarch64, and not on ${CMAKE_SYSTEM_PROCESSOR}")
endif()
add_link_options(LINKER:--as-needed)
add_compile_definitions(TAILFIN_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR})

# A folder per subject, each with its own list of sources and libraries.
function(tailfin_add_folders)
  list(TRANSFORM ARGN APPEND /CMakeLists.txt OUTPUT_VARIABLE patterns)
  foreach(pattern IN LISTS patterns)
    file(GLOB list_files CONFIGURE_DEPENDS ${pattern})
    foreach(list_file IN LISTS list_files)
      get_filename_component(folder ${list_file} DIRECTORY)
      add_subdirectory(${folder})
    endforeach()
  endforeach()
endfunction()

# The sources of the current folder, less those that are named after another processor.
function(tailfin_list_sources result)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  set(others x86_64 aarch64)
  list(REMOVE_ITEM others ${CMAKE_SYSTEM_PROCESSOR})
  list(FILTER sources EXCLUDE REGEX "_${others}(_test)?\\.cpp$")
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# tailfin_library(NAME [PUBLIC ...] [PRIVATE ...])
# The target of the current folder: a library of its sources, which links the libraries given.
function(tailfin_library name)
  tailfin_list_sources(sources)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} ${ARGN})
endfunction()

# For sources that this build does not compile. clang-tidy needs a command for each all the same.
function(tailfin_only_lint target)
  add_library(${target} OBJECT EXCLUDE_FROM_ALL ${ARGN})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/agent/include)
endfunction()

if(TAILFIN_SANITIZE)
  add_compile_options(-fsanitize=${TAILFIN_SANITIZE} -fno-sanitize-recover=all -Og)
  add_link_options(-fsanitize=${TAILFIN_SANITIZE})
  # GCC warns that TSan ignores fences. Ours order one process against another, which it never sees.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
endif()
