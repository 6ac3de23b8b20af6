# Plain programs to trace: optimised, without frame pointers, and with no hooks of any kind.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/native_trace)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/native_trace)
add_compile_options(-O2 -g2 -fomit-frame-pointer -fno-sanitize=all)
add_link_options(LINKER:--build-id -fno-sanitize=all)

add_library(native_trace_code OBJECT subject.cpp registers_${CMAKE_SYSTEM_PROCESSOR}.cpp)
set_target_properties(native_trace_code PROPERTIES POSITION_INDEPENDENT_CODE ON)
add_executable(native_trace_subject $<TARGET_OBJECTS:native_trace_code>)
# At a fixed address, and with an unwinder of its own.
add_executable(native_trace_subject_fixed $<TARGET_OBJECTS:native_trace_code>)
target_link_options(native_trace_subject_fixed PRIVATE -no-pie -static-libstdc++ -static-libgcc)
add_library(native_trace_plugin MODULE plugin.cpp)
add_library(native_trace_break_mover MODULE break_mover.cpp)

add_custom_target(native_trace_programs)
foreach(name IN ITEMS subject subject_fixed plugin break_mover)
  set_target_properties(native_trace_${name} PROPERTIES OUTPUT_NAME ${name})
  add_dependencies(native_trace_programs native_trace_${name})
endforeach()
