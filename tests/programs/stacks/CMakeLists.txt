# Programs whose stacks and symbols are known. They are built as a distribution would: optimised,
# and all but one without frame pointers.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/stacks)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/stacks)
add_compile_options(-O2 -g2 -fomit-frame-pointer)
add_link_options(LINKER:--build-id)

add_executable(stacks_events events.cpp)
target_link_libraries(stacks_events PRIVATE tailfin_agent)

add_executable(stacks_workload workload.cpp)
add_executable(stacks_framed framed.cpp)
target_compile_options(stacks_framed PRIVATE -fno-omit-frame-pointer)
add_executable(stacks_victim victim.cpp)
add_executable(stacks_twin twin.c)
add_library(stacks_red MODULE plugin.cpp)
target_compile_definitions(stacks_red PRIVATE PLUGIN_NAME=red)
add_library(stacks_sky MODULE plugin.cpp)
target_compile_definitions(stacks_sky PRIVATE PLUGIN_NAME=sky)
add_library(stacks_lambda MODULE lambda.cpp)
add_library(stacks_lambda_terse MODULE lambda.cpp)
target_compile_options(stacks_lambda_terse PRIVATE -g1)
add_library(stacks_stand_in MODULE stand_in.cpp)
target_link_options(stacks_stand_in PRIVATE LINKER:-soname,libtailfin.so)
add_library(stacks_hooking_stand_in MODULE stand_in.cpp stand_in_hooks.cpp)
target_link_options(stacks_hooking_stand_in PRIVATE LINKER:-soname,libtailfin.so)
add_executable(stacks_static echo.c)
target_link_options(stacks_static PRIVATE -static LINKER:--no-eh-frame-hdr)
add_executable(stacks_like_go echo.c)
target_compile_definitions(stacks_like_go PRIVATE WITH_GO_SECTION)

set(musl_program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/stacks_musl)
add_custom_command(OUTPUT ${musl_program} DEPENDS echo.c
  COMMAND musl-gcc -O2 ${CMAKE_CURRENT_SOURCE_DIR}/echo.c -o ${musl_program})
add_custom_target(stacks_programs DEPENDS ${musl_program})

foreach(name IN ITEMS workload framed victim twin red sky lambda lambda_terse stand_in
    hooking_stand_in static like_go)
  target_compile_options(stacks_${name} PRIVATE -fno-sanitize=all)
  target_link_options(stacks_${name} PRIVATE -fno-sanitize=all)
  add_dependencies(stacks_programs stacks_${name})
endforeach()
