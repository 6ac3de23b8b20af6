# Where Debian's policy differs from a plain install.
set(share ${root}/usr/share)
set(doc ${share}/doc/tailfin)

function(add_file source destination)
  configure_file(${source} ${destination} @ONLY NO_SOURCE_PERMISSIONS)
endfunction()

add_file(${CMAKE_CURRENT_LIST_DIR}/copyright ${doc}/copyright)
add_file(${CMAKE_CURRENT_LIST_DIR}/lintian-overrides ${share}/lintian/overrides/tailfin)
if(CPACK_TAILFIN_PORTABLE)
  file(APPEND ${share}/lintian/overrides/tailfin
    "# One package serves several releases, whose libraries differ.\ntailfin: embedded-library\n")
endif()
string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
add_file(${CMAKE_CURRENT_LIST_DIR}/changelog.in ${doc}/changelog)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)

file(GLOB pages ${share}/man/man1/*)
execute_process(COMMAND gzip -9n ${pages} ${doc}/changelog COMMAND_ERROR_IS_FATAL ANY)
