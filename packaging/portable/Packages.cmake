# What differs for the packages of a portable build, which ask only for glibc.
list(APPEND CPACK_GENERATOR RPM)
set(CPACK_TAILFIN_PORTABLE ON)
set(CPACK_TAILFIN_ROOT ${CMAKE_SYSROOT})
set(CPACK_TAILFIN_OBJDUMP ${CMAKE_OBJDUMP})

# The libraries that are inside the programs, for their licences.
set(CPACK_TAILFIN_BUILT_IN libstdc++-12-dev libbz2-dev)
foreach(folder common format tools)
  file(GLOB_RECURSE lists ${PROJECT_SOURCE_DIR}/${folder}/packages.txt)
  foreach(list IN LISTS lists)
    file(STRINGS ${list} packages REGEX "^z?lib")
    list(TRANSFORM packages REPLACE "\\|.*" "")
    list(APPEND CPACK_TAILFIN_BUILT_IN ${packages})
  endforeach()
endforeach()

set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.28)")
string(REPLACE x86_64 amd64 architecture ${CMAKE_SYSTEM_PROCESSOR})
string(REPLACE aarch64 arm64 CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${architecture})

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_ARCHITECTURE ${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_RPM_PACKAGE_LICENSE Apache-2.0)
set(CPACK_RPM_PACKAGE_GROUP Development/Tools)
set(CPACK_RPM_PACKAGE_AUTOREQPROV no)
set(CPACK_RPM_PACKAGE_REQUIRES "glibc >= 2.28")
set(CPACK_RPM_PACKAGE_RELOCATABLE OFF)
set(CPACK_PACKAGE_RELOCATABLE OFF)
set(CPACK_RPM_USER_FILELIST "%config(noreplace) /etc/tailfin/daemon.toml")
set(CPACK_RPM_SPEC_MORE_DEFINE "%define _build_id_links none
%define __os_install_post %{nil}")
# Other packages own these folders.
foreach(folder lib/cmake lib/pkgconfig lib/systemd lib/systemd/system share/bash-completion
    share/bash-completion/completions share/fish share/fish/vendor_completions.d share/java share/man
    share/man/man1 share/zsh share/zsh/site-functions)
  list(APPEND CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /usr/${folder})
endforeach()
set(CPACK_RPM_POST_INSTALL_SCRIPT_FILE ${CMAKE_CURRENT_LIST_DIR}/rpm-post.sh)
set(CPACK_RPM_PRE_UNINSTALL_SCRIPT_FILE ${CMAKE_CURRENT_LIST_DIR}/rpm-preun.sh)
