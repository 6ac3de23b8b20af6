include(${PROJECT_SOURCE_DIR}/cmake/Agent.cmake)

add_library(tailfin_agent SHARED api.cpp parts.cpp)
tailfin_agent_code(tailfin_agent)
add_library(Tailfin::tailfin ALIAS tailfin_agent)
set_target_properties(tailfin_agent PROPERTIES
  OUTPUT_NAME tailfin
  EXPORT_NAME tailfin
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(tailfin_agent PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
# It needs only libc, binds every symbol before a signal handler could, and is never unloaded.
target_link_options(tailfin_agent PRIVATE
  LINKER:--gc-sections,--exclude-libs,ALL,-z,now,-z,nodelete,-z,defs
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
if(NOT TAILFIN_SANITIZE)
  target_link_options(tailfin_agent PRIVATE -static-libstdc++ -static-libgcc)
  # Only discarded code of libstdc++ calls these, but GNU ld would list libm for their sake.
  target_link_options(tailfin_agent PRIVATE LINKER:--wrap=fegetround,--wrap=fesetround)
endif()
tailfin_link_portably(tailfin_agent "${TAILFIN_AGENT_SYSROOT}")

install(TARGETS tailfin_agent EXPORT Tailfin LIBRARY DESTINATION lib)
install(DIRECTORY include/tailfin DESTINATION include)
install(EXPORT Tailfin NAMESPACE Tailfin:: FILE TailfinConfig.cmake DESTINATION lib/cmake/Tailfin)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(TailfinConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/TailfinConfigVersion.cmake DESTINATION lib/cmake/Tailfin)
configure_file(tailfin.pc.in tailfin.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tailfin.pc DESTINATION lib/pkgconfig)

tailfin_add_folders(platform platform/cxx_runtime core native native/features/* patch sampling crash
  levels hooks)
if(TAILFIN_API_ONLY)
  target_compile_definitions(tailfin_agent PRIVATE TAILFIN_API_ONLY)
else()
  target_link_libraries(tailfin_agent PRIVATE $<BUILD_INTERFACE:tailfin_jdk_headers>)
  tailfin_add_folders(preload jvm/vm jvm/instrument/classfile jvm/instrument jvm/features/*)
endif()
