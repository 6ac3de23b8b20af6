add_executable(regression regression.cpp)
set_target_properties(regression PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
