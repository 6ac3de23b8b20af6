find_library(ZYDIS_LIBRARY Zydis REQUIRED)

tailfin_daemon_feature(tailfin_patching ${ZYDIS_LIBRARY})
