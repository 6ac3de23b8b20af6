# Adds the shared libraries that the programs need, and the licences of all that they contain.
set(licences ${prefix}/share/doc/tailfin/licences)
set(CMAKE_OBJDUMP ${CPACK_TAILFIN_OBJDUMP})
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${prefix}/bin/tailfin ${prefix}/bin/tailfind
  RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")

file(MAKE_DIRECTORY ${prefix}/lib/tailfin ${licences})
foreach(library IN LISTS libraries)
  get_filename_component(name ${library} NAME)
  file(REAL_PATH ${library} file)
  file(COPY_FILE ${file} ${prefix}/lib/tailfin/${name})

  # dpkg knows some files by /lib and others by /usr/lib.
  string(REGEX REPLACE "^/usr" "*" pattern ${file})
  execute_process(COMMAND dpkg-query --search ${pattern} OUTPUT_VARIABLE owner
    COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "^[^:]+" package ${owner})
  file(COPY_FILE /usr/share/doc/${package}/copyright ${licences}/${package})
endforeach()
foreach(package IN LISTS CPACK_TAILFIN_BUILT_IN)
  file(COPY_FILE ${CPACK_TAILFIN_ROOT}/usr/share/doc/${package}/copyright ${licences}/${package})
endforeach()
# Those files refer to these, and the first is Tailfin's own.
foreach(name Apache-2.0 GPL-2 GPL-3 LGPL-2.1 LGPL-3)
  file(COPY_FILE /usr/share/common-licenses/${name} ${licences}/${name})
endforeach()
