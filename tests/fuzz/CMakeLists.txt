# run.sh builds these with Clang. Any other build only compiles them, so that they cannot rot.
add_library(tailfin_fuzz_support STATIC exercise.cpp unpacked_tfin.cpp)
target_link_libraries(tailfin_fuzz_support PUBLIC tailfin_format_samples tailfin_export)

add_executable(fuzz_seeds EXCLUDE_FROM_ALL seeds.cpp)
target_link_libraries(fuzz_seeds PRIVATE tailfin_fuzz_support tailfin_proto_recording)

foreach(format IN ITEMS jfr tfin classfile)
  if(TAILFIN_SANITIZE MATCHES "fuzzer")
    add_executable(fuzz_${format} ${format}_fuzzer.cpp)
    target_link_options(fuzz_${format} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${format} OBJECT ${format}_fuzzer.cpp)
  endif()
endforeach()
target_link_libraries(fuzz_jfr PRIVATE tailfin_fuzz_support)
target_link_libraries(fuzz_tfin PRIVATE tailfin_fuzz_support)
target_link_libraries(fuzz_classfile PRIVATE tailfin_classfile)
target_sources(fuzz_classfile PRIVATE ../unit/classfile/round_trip.cpp)
