if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  find_library(ZYDIS_LIBRARY Zydis REQUIRED)
endif()

tailfin_daemon_feature(tailfin_patching ${ZYDIS_LIBRARY})
