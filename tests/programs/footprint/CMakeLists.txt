add_executable(footprint footprint.cpp)
add_executable(footprint_linked footprint.cpp)
set_target_properties(footprint footprint_linked PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
target_link_libraries(footprint PRIVATE Threads::Threads)
target_link_libraries(footprint_linked PRIVATE tailfin_agent Threads::Threads)
# The two differ only by the agent: both load the C++ runtime, though only one uses it.
target_link_options(footprint PRIVATE LINKER:--no-as-needed)
target_link_options(footprint_linked PRIVATE LINKER:--no-as-needed)
target_compile_definitions(footprint_linked PRIVATE LINKED)
