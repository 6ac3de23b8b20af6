add_executable(fixed_work fixed_work.cpp)
set_target_properties(fixed_work PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

tailfin_bench(gate SOURCES gate_bench.cpp DEPENDS tailfind tailfin_agent fixed_work)
