# Each program writes its own man pages; man/ has the sections that its options do not give.
set(pages ${PROJECT_BINARY_DIR}/share/man/man1)
add_custom_command(OUTPUT manual.stamp
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${pages}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${pages}
  COMMAND tailfin --manual ${pages}
  COMMAND tailfind --manual ${pages}
  COMMAND ${CMAKE_COMMAND} -E cat ${CMAKE_CURRENT_SOURCE_DIR}/man/tailfin.roff >>${pages}/tailfin.1
  COMMAND ${CMAKE_COMMAND} -E cat ${CMAKE_CURRENT_SOURCE_DIR}/man/tailfind.roff >>${pages}/tailfind.1
  COMMAND chmod -R a+r ${pages}
  COMMAND ${CMAKE_COMMAND} -E touch manual.stamp
  DEPENDS tailfin tailfind man/tailfin.roff man/tailfind.roff)
add_custom_target(tailfin_manual ALL DEPENDS manual.stamp)
install(DIRECTORY ${pages} DESTINATION share/man)

foreach(program tailfin tailfind)
  install(FILES completion/tailfin.bash DESTINATION share/bash-completion/completions
    RENAME ${program})
  install(FILES completion/tailfin.fish DESTINATION share/fish/vendor_completions.d
    RENAME ${program}.fish)
endforeach()
install(FILES completion/tailfin.zsh DESTINATION share/zsh/site-functions RENAME _tailfin)

install(FILES tailfind.service DESTINATION lib/systemd/system)
install(FILES daemon.toml DESTINATION share/doc/tailfin/examples)
install(FILES ../README.md ../CHANGELOG.md ../LICENSE DESTINATION share/doc/tailfin)
install(DIRECTORY ../docs DESTINATION share/doc/tailfin)

# The tarball has its libraries there. Unlike RUNPATH, RPATH also holds for what they need in turn.
set_target_properties(tailfin tailfind PROPERTIES
  INSTALL_RPATH $ORIGIN/../lib/tailfin BUILD_WITH_INSTALL_RPATH ON)
set_property(TARGET tailfin tailfind APPEND PROPERTY LINK_OPTIONS
  LINKER:--disable-new-dtags,-z,relro,-z,now)
foreach(program tailfin tailfind)
  tailfin_link_portably(${program} "${TAILFIN_PROGRAM_SYSROOT}")
endforeach()

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_NAME tailfin)
set(CPACK_PACKAGE_FILE_NAME tailfin-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_CONTACT "Tailfin maintainers <maintainers@tailfin.example>" CACHE STRING
  "Who answers for the packages")
set(CPACK_PACKAGE_DESCRIPTION_FILE ${CMAKE_CURRENT_SOURCE_DIR}/debian/description)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/Stage.cmake)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libdebuginfod1 | libdebuginfod1t64") # `--symbols URL` loads it.
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
foreach(name conffiles postinst prerm postrm triggers)
  list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/debian/${name})
endforeach()

if(TAILFIN_PORTABLE)
  include(portable/Packages.cmake)
else()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()
include(CPack)
