add_executable(emitter emitter.cpp)
add_executable(c_emitter c_emitter.c)
set_target_properties(emitter c_emitter PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs C_STANDARD 99 CXX_STANDARD 17)
target_compile_options(emitter PRIVATE -Wpedantic)
target_compile_options(c_emitter PRIVATE -Wpedantic)
target_link_libraries(emitter PRIVATE tailfin_agent Threads::Threads)
target_link_libraries(c_emitter PRIVATE tailfin_agent)
