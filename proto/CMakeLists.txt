# A library per schema, so that a target includes only the messages that it speaks.
function(tailfin_proto name)
  set(generated ${PROJECT_BINARY_DIR}/generated)
  set(outputs ${generated}/proto/${name}.pb.cc ${generated}/proto/${name}.pb.h)
  file(MAKE_DIRECTORY ${generated})
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc --cpp_out=${generated} -I${PROJECT_SOURCE_DIR} proto/${name}.proto
    DEPENDS ${name}.proto)
  add_library(tailfin_proto_${name} STATIC ${outputs})
  target_include_directories(tailfin_proto_${name} SYSTEM PUBLIC ${generated})
  target_link_libraries(tailfin_proto_${name} PUBLIC protobuf::libprotobuf-lite)
endfunction()

file(GLOB schemas CONFIGURE_DEPENDS *.proto)
foreach(schema IN LISTS schemas)
  get_filename_component(name ${schema} NAME_WE)
  tailfin_proto(${name})
endforeach()
