# Where Debian's policy differs from a plain install.
set(root ${CPACK_TEMPORARY_DIRECTORY})
set(share ${root}/usr/share)
set(doc ${share}/doc/tailfin)

function(add_file source destination)
  configure_file(${source} ${destination} @ONLY NO_SOURCE_PERMISSIONS)
endfunction()

add_file(${doc}/examples/daemon.toml ${root}/etc/tailfin/daemon.toml)
add_file(${CMAKE_CURRENT_LIST_DIR}/copyright ${doc}/copyright)
add_file(${CMAKE_CURRENT_LIST_DIR}/lintian-overrides ${share}/lintian/overrides/tailfin)
string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
add_file(${CMAKE_CURRENT_LIST_DIR}/changelog.in ${doc}/changelog)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)

# Or systemd would prefer a copy in /usr/local.
set(unit ${root}/usr/lib/systemd/system/tailfind.service)
file(READ ${unit} text)
string(REPLACE "ExecStart=" "ExecStart=/usr/bin/" text "${text}")
file(WRITE ${unit} "${text}")

file(GLOB pages ${share}/man/man1/*)
execute_process(COMMAND gzip -9n ${pages} ${doc}/changelog COMMAND_ERROR_IS_FATAL ANY)

# Whatever the umask.
execute_process(COMMAND chmod -R u=rwX,go=rX ${root} COMMAND_ERROR_IS_FATAL ANY)
