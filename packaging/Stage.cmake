# CPack runs this on its copy of the install, before it packs that.
cmake_policy(VERSION 3.22)
set(root ${CPACK_TEMPORARY_DIRECTORY})
set(prefix ${root}${CPACK_PACKAGING_INSTALL_PREFIX})

if(CPACK_TAILFIN_PORTABLE OR NOT CPACK_GENERATOR STREQUAL DEB)
  include(${CMAKE_CURRENT_LIST_DIR}/Bundle.cmake)
endif()

if(CPACK_GENERATOR MATCHES "DEB|RPM")
  configure_file(${prefix}/share/doc/tailfin/examples/daemon.toml ${root}/etc/tailfin/daemon.toml COPYONLY)
  # Or systemd would prefer a copy in /usr/local.
  set(unit ${prefix}/lib/systemd/system/tailfind.service)
  file(READ ${unit} text)
  string(REPLACE "ExecStart=" "ExecStart=/usr/bin/" text "${text}")
  file(WRITE ${unit} "${text}")
endif()

if(CPACK_GENERATOR STREQUAL DEB)
  include(${CMAKE_CURRENT_LIST_DIR}/debian/Stage.cmake)
endif()

# Whatever the umask.
execute_process(COMMAND chmod -R u=rwX,go=rX ${root} COMMAND_ERROR_IS_FATAL ANY)
