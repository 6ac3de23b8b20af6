foreach(program tangle waiter crasher)
  add_executable(${program} ${program}.cpp)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
  target_compile_options(${program} PRIVATE -O1 -fno-sanitize=all)
  target_link_options(${program} PRIVATE -fno-sanitize=all)
endforeach()
# The kernel does not tell a blocked thread's frame pointer, which these frames need.
target_compile_options(crasher PRIVATE -fno-omit-frame-pointer -UNDEBUG)
