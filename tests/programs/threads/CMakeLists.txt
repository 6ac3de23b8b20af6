add_executable(tangle tangle.cpp)
set_target_properties(tangle PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
target_compile_options(tangle PRIVATE -O1 -fno-sanitize=all)
target_link_options(tangle PRIVATE -fno-sanitize=all)
