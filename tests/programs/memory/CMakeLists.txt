# Once as a hardened build has it, and once as an old one: at a fixed address and bound lazily.
add_executable(memory_subject subject.c)
target_link_options(memory_subject PRIVATE LINKER:-z,now,-z,relro)
add_executable(memory_subject_lazy subject.c)
target_compile_options(memory_subject_lazy PRIVATE -fno-pie)
target_link_options(memory_subject_lazy PRIVATE -no-pie LINKER:-z,lazy)
add_library(memory_plugin MODULE plugin.cpp)
target_link_options(memory_plugin PRIVATE LINKER:-z,lazy)
add_executable(memory_entry_points entry_points.cpp)
add_library(nss_keeper MODULE keeper.c)
set_target_properties(nss_keeper PROPERTIES SUFFIX .so.2)
target_link_options(nss_keeper PRIVATE LINKER:-z,lazy)
add_executable(memory_loader loader.c)
target_link_options(memory_loader PRIVATE LINKER:--enable-new-dtags)
set_target_properties(memory_loader PROPERTIES BUILD_RPATH $ORIGIN)
add_executable(memory_linked_allocator loader.c)
target_compile_definitions(memory_linked_allocator PRIVATE LINKS_ALLOCATOR)

set(programs memory_subject memory_subject_lazy memory_plugin memory_entry_points nss_keeper
  memory_loader memory_linked_allocator)
foreach(program IN LISTS programs)
  target_compile_options(${program} PRIVATE -O0 -fno-builtin)
  target_compile_definitions(${program} PRIVATE _GNU_SOURCE)
endforeach()
set_target_properties(${programs} PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_custom_target(memory_programs DEPENDS ${programs})
