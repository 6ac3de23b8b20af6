# Adds the libraries that the programs need, with their licences, so that the tarball asks only for
# the C and C++ run times.
set(prefix ${CPACK_TEMPORARY_DIRECTORY})
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${prefix}/bin/tailfin ${prefix}/bin/tailfind
  RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")

file(MAKE_DIRECTORY ${prefix}/lib/tailfin ${prefix}/share/doc/tailfin/licences)
foreach(library IN LISTS libraries)
  get_filename_component(name ${library} NAME)
  file(REAL_PATH ${library} file)
  file(COPY_FILE ${file} ${prefix}/lib/tailfin/${name})

  # dpkg knows some files by /lib and others by /usr/lib.
  string(REGEX REPLACE "^/usr" "*" pattern ${file})
  execute_process(COMMAND dpkg-query --search ${pattern} OUTPUT_VARIABLE owner
    COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "^[^:]+" package ${owner})
  file(COPY_FILE /usr/share/doc/${package}/copyright ${prefix}/share/doc/tailfin/licences/${package})
endforeach()
