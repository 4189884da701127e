# Messages only. The services need no generated code: see common/rpc/stream.h.
set(protos
    muster/v1/job muster/v1/jobs muster/v1/nodes
    muster/internal/v1/control muster/internal/v1/layout muster/internal/v1/records
    muster/internal/v1/relay)
list(TRANSFORM protos APPEND .proto OUTPUT_VARIABLE inputs)
list(TRANSFORM protos APPEND .pb.cc OUTPUT_VARIABLE sources)
list(TRANSFORM protos APPEND .pb.h OUTPUT_VARIABLE headers)

add_custom_command(
  OUTPUT ${sources} ${headers}
  COMMAND ${PROTOC} --cpp_out=${CMAKE_CURRENT_BINARY_DIR} ${inputs}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS ${inputs})
add_custom_target(muster_proto_headers DEPENDS ${headers})

muster_library(muster_protos SOURCES ${sources} USES protobuf)
add_dependencies(muster_protos muster_proto_headers)
target_include_directories(muster_protos SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(muster_protos PRIVATE -w)
