add_library(tailfin_fake_agent STATIC fake_agent.cpp)
target_link_libraries(tailfin_fake_agent PUBLIC tailfin_base)
tailfin_test_code(tailfin_fake_agent)

add_executable(rogue rogue.cpp)
set_target_properties(rogue PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
target_link_libraries(rogue PRIVATE tailfin_fake_agent tailfin_proto_control)
tailfin_test_code(rogue)
