add_library(tailfin_daemon_features INTERFACE)

# tailfin_daemon_feature(NAME [LIBRARIES...]) makes the target of a feature's folder.
function(tailfin_daemon_feature name)
  tailfin_library(${name} PUBLIC tailfin_ingest ${ARGN})
  target_link_libraries(tailfin_daemon_features INTERFACE ${name})
endfunction()

tailfin_add_folders(*)
