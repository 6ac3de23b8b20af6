# A build that runs on an older glibc than the one that it is made on.
#
# The code is compiled as always, with the same compiler and libraries. It is then linked against
# the old glibc, with the libraries inside the programs, and packaging/portable/old_glibc.c stands
# in for the few functions that are missing. tools/package.sh gets the two old systems.
set(TAILFIN_AGENT_SYSROOT "" CACHE PATH "A root with glibc 2.17, for the agent")
set(TAILFIN_PROGRAM_SYSROOT "" CACHE PATH "A root with glibc 2.28, for the programs")
set(stand_ins ${PROJECT_SOURCE_DIR}/packaging/portable/old_glibc.c)

if(NOT TAILFIN_AGENT_SYSROOT)
  function(tailfin_link_portably)
  endfunction()
  tailfin_only_lint(tailfin_old_glibc ${stand_ins})
  return()
endif()

set(TAILFIN_PORTABLE ON)
add_compile_definitions(TAILFIN_PORTABLE)

add_library(tailfin_old_glibc STATIC ${stand_ins})
target_compile_options(tailfin_old_glibc PRIVATE -fPIC -fvisibility=hidden -ffunction-sections -fno-plt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${stand_ins})
file(READ ${stand_ins} text)
string(REGEX MATCHALL "\nSTAND_IN\\([^,]+,[ \n]*[a-z0-9_]+" wrapped "${text}")
list(TRANSFORM wrapped REPLACE ".*[ \n]" "")
list(APPEND wrapped __libc_single_threaded)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
set(TAILFIN_WRAP_OPTIONS ${wrapped})

# The stand-ins come before libstdc++ on the command line, so the linker must take all of them.
function(tailfin_link_portably target sysroot)
  target_link_options(${target} PRIVATE --sysroot=${sysroot} -B${sysroot}/usr/lib64
    -L${sysroot}/usr/lib64 -L${sysroot}/lib64 -static-libstdc++ -static-libgcc LINKER:--gc-sections
    ${TAILFIN_WRAP_OPTIONS})
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES
    -Wl,--whole-archive tailfin_old_glibc -Wl,--no-whole-archive -lpthread -ldl)
endfunction()
