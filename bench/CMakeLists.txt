find_package(benchmark REQUIRED)

muster_mpi_program(hello hello.c)

foreach(program lookups short_jobs)
  add_executable(${program} ${program}.cc)
  target_link_libraries(${program} PRIVATE muster_cli)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${MUSTER_PROGRAM_DIR})
endforeach()

# Both are linked against the system's libpmix, so that every launcher runs the same binary.
add_executable(wire_up wire_up.c)
add_executable(local_get local_get.cc)
target_link_libraries(local_get PRIVATE benchmark::benchmark)
foreach(program wire_up local_get)
  target_link_libraries(${program} PRIVATE pmix_headers ${PMIX_LINK_LIBRARIES})
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${MUSTER_PROGRAM_DIR})
endforeach()
