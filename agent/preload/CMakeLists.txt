# `tailfin run` preloads lib/tailfin/ahead-of-libasan.so/${PLATFORM}/libtailfin.so, so that programs
# which cannot take the agent start as they always do.
#
# - glibc's loader puts its own name for the processor in the place of ${PLATFORM}. A 32-bit loader
#   finds an empty library there, and so has no error to print.
# - musl's loader takes the path as it stands, finds nothing, and goes on without a word.
# - AddressSanitizer refuses to start unless the path of the first library contains "libasan.so".
set(folder ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/tailfin)
set(links ${folder}/ahead-of-libasan.so)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(platforms x86_64 haswell xeon_phi)
else()
  set(platforms aarch64)
endif()
foreach(platform IN LISTS platforms)
  file(MAKE_DIRECTORY ${links}/${platform})
  file(CREATE_LINK ../../../libtailfin.so ${links}/${platform}/libtailfin.so SYMBOLIC)
endforeach()
# For a script that passes LD_PRELOAD through `eval`, which leaves nothing of ${PLATFORM}.
file(CREATE_LINK ../../libtailfin.so ${links}/libtailfin.so SYMBOLIC)
install(DIRECTORY ${links} DESTINATION lib/tailfin)

if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()
foreach(platform i586 i686)
  file(MAKE_DIRECTORY ${links}/${platform})
  file(CREATE_LINK ../../empty-32.so ${links}/${platform}/libtailfin.so SYMBOLIC)
endforeach()
add_custom_command(OUTPUT ${folder}/empty-32.so
  COMMAND ${CMAKE_C_COMPILER} -m32 -shared -nostdlib -s -Wl,-z,noexecstack,-z,noseparate-code
    -x c /dev/null -o ${folder}/empty-32.so)
add_custom_target(tailfin_empty_library DEPENDS ${folder}/empty-32.so)
add_dependencies(tailfin_agent tailfin_empty_library)

install(FILES ${folder}/empty-32.so DESTINATION lib/tailfin)
