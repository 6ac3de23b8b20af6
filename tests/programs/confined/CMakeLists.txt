# Programs that put others into hard surroundings.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
add_custom_target(confined_programs)
foreach(name IN ITEMS filter_calls hanging_files older_kernel)
  add_executable(${name} ${name}.cpp)
  target_compile_options(${name} PRIVATE -fno-sanitize=all)
  target_link_options(${name} PRIVATE -fno-sanitize=all)
  add_dependencies(confined_programs ${name})
endforeach()
