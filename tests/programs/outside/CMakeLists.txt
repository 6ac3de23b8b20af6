# A program that uses CPU time in known places, linked in the usual way and statically.
add_executable(spender spender.cpp)
add_executable(spender_static spender.cpp)
target_link_options(spender_static PRIVATE -static)
foreach(name IN ITEMS spender spender_static)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
  target_compile_options(${name} PRIVATE -O1 -fomit-frame-pointer -fno-sanitize=all)
  target_link_options(${name} PRIVATE -fno-sanitize=all)
endforeach()

# A program whose threads and forks have shapes that are hard to sample, built in three ways.
foreach(name IN ITEMS shapes shapes_static shapes_tsan)
  add_executable(${name} shapes.cpp)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
  target_compile_options(${name} PRIVATE -O1 -fno-sanitize=all -Wno-attributes)
  target_link_options(${name} PRIVATE -fno-sanitize=all)
endforeach()
target_link_options(shapes_static PRIVATE -static)
target_compile_options(shapes_tsan PRIVATE "SHELL:-fno-sanitize=all -fsanitize=thread")
target_link_options(shapes_tsan PRIVATE "SHELL:-fno-sanitize=all -fsanitize=thread")

add_executable(spender_32 spender_32.c)
set_target_properties(spender_32 PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
target_compile_options(spender_32 PRIVATE
  -m32 -O1 -fno-pie -fno-omit-frame-pointer -fno-stack-protector -fno-sanitize=all)
target_link_options(spender_32 PRIVATE -m32 -nostdlib -static -Wl,--entry=Enter -fno-sanitize=all)
