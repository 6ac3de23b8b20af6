add_executable(requests requests.cpp)
target_link_libraries(requests PRIVATE tailfin_agent Threads::Threads)
set_target_properties(requests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)

tailfin_bench(disk SOURCES disk_bench.cpp DEPENDS requests tailfind)
