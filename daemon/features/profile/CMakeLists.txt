target_sources(tailfin_daemon PRIVATE profile_reader.cpp profile_rows.cpp)
