file(GLOB core_sources CONFIGURE_DEPENDS core/*.cpp)
add_library(tailfin_agent SHARED ${core_sources})
add_library(Tailfin::tailfin ALIAS tailfin_agent)
set_target_properties(tailfin_agent PROPERTIES
  OUTPUT_NAME tailfin
  EXPORT_NAME tailfin
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(tailfin_agent PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(tailfin_agent PRIVATE $<BUILD_INTERFACE:tailfin_wire>)
# With any other model, a thread's first use of a thread_local calls malloc.
target_compile_options(tailfin_agent PRIVATE
  -ftls-model=initial-exec -fno-exceptions -fno-plt -ffunction-sections -fdata-sections)
target_precompile_headers(tailfin_agent PRIVATE
  <algorithm> <array> <atomic> <map> <memory> <mutex> <optional> <span> <string> <vector>)
# It needs only libc, binds every symbol before a signal handler could, and is never unloaded.
target_link_options(tailfin_agent PRIVATE
  LINKER:--gc-sections,--exclude-libs,ALL,-z,now,-z,nodelete,-z,defs
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
if(NOT TAILFIN_SANITIZE)
  target_link_options(tailfin_agent PRIVATE -static-libstdc++ -static-libgcc)
  # Only discarded code of libstdc++ calls these, but GNU ld would list libm for their sake.
  target_link_options(tailfin_agent PRIVATE LINKER:--wrap=fegetround,--wrap=fesetround)
endif()

install(TARGETS tailfin_agent EXPORT Tailfin LIBRARY DESTINATION lib)
install(DIRECTORY include/tailfin DESTINATION include)
install(EXPORT Tailfin NAMESPACE Tailfin:: FILE TailfinConfig.cmake DESTINATION lib/cmake/Tailfin)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(TailfinConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/TailfinConfigVersion.cmake DESTINATION lib/cmake/Tailfin)
configure_file(tailfin.pc.in tailfin.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tailfin.pc DESTINATION lib/pkgconfig)

file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
if(TAILFIN_API_ONLY)
  list(FILTER folders EXCLUDE REGEX "^preload")
else()
  list(APPEND folders jvm/vm jvm/instrument/* jvm/features/*)
endif()
tailfin_add_folders(${folders})

# Every recorded process maps the whole library, and may get only 2 MiB in all. These files run when
# settings change or a class is rewritten, and not for an event or a sample, so they are built small.
if(NOT TAILFIN_SANITIZE)
  file(GLOB cold_sources CONFIGURE_DEPENDS
    core/agent.cpp core/daemon_socket.cpp core/hazards.cpp core/level.cpp core/light_levels.cpp
    core/link.cpp core/os_threads.cpp core/sampler.cpp core/traced_methods.cpp
    patch/code_space.cpp patch/loaded_modules.cpp patch/patch_*.cpp patch/probe_table.cpp
    patch/tracer.cpp
    jvm/vm/vm_events.cpp jvm/vm/vm_flags.cpp jvm/vm/vm_structs.cpp jvm/features/inspection/*.cpp jvm/features/runtime/*.cpp
    jvm/features/events/call_sites.cpp jvm/features/events/older_classes.cpp
    jvm/features/profile/call_targets.cpp jvm/features/profile/counter_plan.cpp jvm/features/profile/hot_rounds.cpp
    jvm/features/profile/profile_probes.cpp jvm/features/profile/profiler.cpp jvm/features/profile/twin_code.cpp
    jvm/features/trace/near_names.cpp jvm/features/trace/tracer.cpp jvm/features/trace/transformer.cpp)
  set_source_files_properties(${cold_sources} TARGET_DIRECTORY tailfin_agent tailfin_patcher
    PROPERTIES COMPILE_OPTIONS -Os SKIP_PRECOMPILE_HEADERS ON)
endif()
