find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# Tests spend their time in the product, so optimising them would only slow the build.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)

add_subdirectory(fuzz)
add_subdirectory(python)
add_subdirectory(web)

muster_library(muster_test_support
  SOURCES support/process.cc support/sandbox.cc
  USES muster_base GTest::gmock)
target_compile_definitions(muster_test_support PRIVATE
  MUSTER_BUILD_DIR="${PROJECT_BINARY_DIR}" MUSTER_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  MUSTER_TOOLS_DIR="${MUSTER_TOOLS_DIR}")

muster_mpi_program(mpi_failure programs/mpi_failure.c)
muster_mpi_program(mpi_dynamic programs/mpi_dynamic.c)
muster_mpi_program(mpi_transports programs/mpi_transports.c)
muster_mpi_program(whereabouts programs/whereabouts.c)

# These two have debug information, and the second is optimised.
muster_mpi_program(troubles programs/troubles.c)
add_executable(waits programs/waits.cc)
set_target_properties(waits PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${MUSTER_PROGRAM_DIR})
set_source_files_properties(programs/troubles.c PROPERTIES COMPILE_OPTIONS "-g;-O0")
set_source_files_properties(programs/waits.cc PROPERTIES COMPILE_OPTIONS "-g;-O2")

add_executable(print_lines programs/print_lines.c)
set_target_properties(print_lines PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${MUSTER_PROGRAM_DIR})

add_executable(sanitized programs/sanitized.c)
set_target_properties(sanitized PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${MUSTER_PROGRAM_DIR})
if(NOT MUSTER_SANITIZERS)
  target_link_options(sanitized PRIVATE -fsanitize=address)
endif()

if(TARGET mpi_openmpi5)
  add_executable(shmem_ring programs/shmem_ring.c)
  target_link_libraries(shmem_ring PRIVATE ${MUSTER_TOOLS_DIR}/openmpi5/lib/liboshmem.so mpi_openmpi5)
  set_target_properties(shmem_ring PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${MUSTER_PROGRAM_DIR})
endif()

# Each stands in for a part of the system, or makes it misbehave in one way.
foreach(fault failing_sync gpu_libraries many_cpus network_disk slow_directory)
  add_library(${fault} MODULE programs/${fault}.c)
  target_compile_definitions(${fault} PRIVATE _GNU_SOURCE)
  set_target_properties(${fault} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${MUSTER_PROGRAM_DIR})
endforeach()

add_library(nss_tested MODULE programs/name_service.c)
set_target_properties(nss_tested PROPERTIES SUFFIX .so.2 LIBRARY_OUTPUT_DIRECTORY ${MUSTER_PROGRAM_DIR})

find_library(PMI2_LIBRARY pmi2)
if(PMI2_LIBRARY)
  add_executable(pmi2_ring programs/pmi2_ring.c)
  target_link_libraries(pmi2_ring PRIVATE ${PMI2_LIBRARY})
  set_target_properties(pmi2_ring PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${MUSTER_PROGRAM_DIR})
endif()

find_library(PMIX_ARCHIVE libpmix.a HINTS ${PMIX_LIBRARY_DIRS})
if(PMIX_ARCHIVE AND NOT MUSTER_SANITIZERS)
  add_executable(wire_up_static ${PROJECT_SOURCE_DIR}/bench/wire_up.c)
  target_link_libraries(wire_up_static PRIVATE pmix_headers ${PMIX_ARCHIVE}
                        event_core event_pthreads hwloc -l:libmunge.so.2 z m)
  set_target_properties(wire_up_static PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${MUSTER_PROGRAM_DIR})
endif()

# It is linked against the system's libpmix, as an application would be, and gets ours by preloading.
# Under a sanitizer the shim is linked in instead, so that it is checked too.
add_executable(pmix_probe
  programs/control_scenarios.cc programs/dynamic_scenarios.cc programs/event_scenarios.cc
  programs/exchange_scenarios.cc
  programs/hardware_scenarios.cc programs/name_scenarios.cc programs/pmix_probe.cc programs/standard_scenarios.cc)
target_link_libraries(pmix_probe PRIVATE -l:libhwloc.so.15)
set_target_properties(pmix_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${MUSTER_PROGRAM_DIR})
if(MUSTER_SANITIZERS)
  target_link_libraries(pmix_probe PRIVATE muster_shim)
else()
  target_link_libraries(pmix_probe PRIVATE pmix_headers ${PMIX_LINK_LIBRARIES})
endif()

# muster_test(NAME SOURCES file... USES target... [ASAN gtest-filter] [TSAN gtest-filter])
#
# gRPC is not instrumented, so ThreadSanitizer takes all its work for races, and runs none of it.
# It also turns vfork into fork, which hides why a program cannot run.
function(muster_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "ASAN;TSAN" "SOURCES;USES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_USES})
  set(filter "*")
  if(MUSTER_SANITIZERS MATCHES address AND arg_ASAN)
    set(filter ${arg_ASAN})
  elseif(MUSTER_SANITIZERS MATCHES thread AND arg_TSAN)
    set(filter ${arg_TSAN})
  endif()
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES TEST_FILTER ${filter}
                       PROPERTIES TIMEOUT 300)
endfunction()

muster_test(unit_tests
  SOURCES unit/base_test.cc unit/channel_test.cc unit/controller_test.cc unit/doctor_test.cc
          unit/exchange_test.cc
          unit/host_files_test.cc unit/job_test.cc unit/line_merger_test.cc unit/migration_test.cc
          unit/mpijob_test.cc unit/names_test.cc unit/output_test.cc
          unit/placement_test.cc unit/pmi_wire_test.cc unit/policy_test.cc unit/relay_test.cc
          unit/pools_test.cc unit/run_arguments_test.cc
          unit/segment_test.cc unit/slurm_shape_test.cc
          unit/storage_test.cc unit/values_test.cc unit/words_test.cc
  USES muster_cli muster_operator muster_shim muster_test_support hwloc rapidcheck GTest::gmock_main
  TSAN "-*Etcd*")
target_compile_definitions(unit_tests PRIVATE MUSTER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# The shim finds hwloc among the program's symbols.
target_link_options(unit_tests PRIVATE LINKER:--export-dynamic-symbol=hwloc_*)

muster_test(e2e_tests
  SOURCES e2e/address_space_test.cc e2e/allocation_test.cc e2e/bulk_output_test.cc
          e2e/commands_test.cc e2e/completion_test.cc e2e/ctest_test.cc e2e/descendants_test.cc
          e2e/diagnosis_test.cc e2e/dynamic_mpi_test.cc e2e/dynamic_test.cc e2e/ending_test.cc
          e2e/exchange_test.cc e2e/flags_test.cc e2e/hardware_test.cc e2e/io_test.cc
          e2e/kept_output_test.cc e2e/launcher_test.cc e2e/mpi_test.cc e2e/package_test.cc e2e/personal_service_test.cc
          e2e/results_test.cc e2e/run_test.cc e2e/service_test.cc e2e/settings_test.cc
          e2e/signals_test.cc e2e/socket_test.cc e2e/spawn_directives_test.cc e2e/spellings_test.cc
          e2e/slurm_queries_test.cc
          e2e/store_files_test.cc e2e/store_test.cc e2e/submit_test.cc e2e/slurm_jobs_test.cc
          e2e/sweep_test.cc
          e2e/load_test.cc e2e/stacks_test.cc e2e/terminal_test.cc e2e/ways_in_test.cc
  USES muster_test_support GTest::gtest_main
  ASAN "-*Mpi*:*HeldTest*:AddressSpaceTest*:*LittleMemory:*Statically*:ApplicationTest*:PackageTest*:CandidatesTest*:*TabTest*:ShimTest*:*TwoHundred*:*SystemCall*:*OnANetwork*:*LossOfPower:*WhatItUsed*:LoadTest.ALeak*:LoadTest.Stats*"
  TSAN "GpuLoadTest*:Paths/*:BulkOutputTest*:ClientTest*:DynamicTest*:EndingTest*:RunTest*-*TwoHundred*:*SystemCall*:*CannotRun*:*NamedController*")

if(MUSTER_SANITIZERS MATCHES thread)
  return()
endif()
add_executable(simulate sim/main.cc sim/network.cc sim/node.cc sim/program.cc sim/shepherd.cc
                        sim/simulation.cc sim/user.cc)
target_link_libraries(simulate PRIVATE muster_agent muster_controller)
set_target_properties(simulate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${MUSTER_PROGRAM_DIR})
if(MUSTER_SANITIZERS)
  add_test(NAME Simulator.Seeds COMMAND simulate 1000 50)
else()
  add_test(NAME Simulator.Seeds COMMAND simulate 0 600)
  add_test(NAME Simulator.AGetFromAFinishedRankOnALostNodeIsAnswered COMMAND simulate 17558 1)
  add_test(NAME Simulator.CatchesAPlantedBug COMMAND simulate --plant-bug 0 200)
  set_tests_properties(Simulator.CatchesAPlantedBug PROPERTIES
    PASS_REGULAR_EXPRESSION "[1-9][0-9]* of 200 seeds fail" FAIL_REGULAR_EXPRESSION "differently")
endif()


add_executable(relay_peer programs/relay_peer.cc)
target_link_libraries(relay_peer PRIVATE muster_agent muster_transport)
set_target_properties(relay_peer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${MUSTER_PROGRAM_DIR})

muster_library(cluster_fixture SOURCES cluster/cluster.cc USES muster_test_support muster_transport)

# A sanitized probe has the shim linked in, so it is never behind a gateway.
muster_test(cluster_tests
  SOURCES cluster/addresses_test.cc cluster/batch_systems_test.cc cluster/certificates_test.cc
          cluster/chaos_test.cc cluster/client_files_test.cc cluster/dialects_test.cc
          cluster/disk_test.cc cluster/doctor_test.cc
          cluster/dynamic_test.cc cluster/etcd_test.cc cluster/exchange_test.cc
          cluster/faulty_nodes_test.cc cluster/isolation_test.cc cluster/jobs_test.cc
          cluster/listeners_test.cc cluster/monitoring_test.cc cluster/mpirun_test.cc
          cluster/partition_test.cc cluster/pod_test.cc cluster/pools_test.cc cluster/probing_test.cc
          cluster/relay_test.cc cluster/restart_test.cc
          cluster/security_test.cc cluster/sharing_test.cc cluster/sidecar_test.cc
          cluster/slurm_test.cc cluster/ssh_test.cc
          cluster/store_room_test.cc cluster/troubles_test.cc cluster/users_test.cc
  USES cluster_fixture muster_keeper
  ASAN "*AsOnOneNode/AlongAChain:*DifferentNodes*:*LinksBeingCut:*ALostNode*:*RollsTheOthersBack:RestartTest*:*RoundALostNode*:*AMemberOfEtcd:*Revoked*:*KeeperDrains*:*MetricsFollow*:*AllocationSpans*:*NoTaskIsLost*-*BehindAGateway*")

if(NOT MUSTER_SANITIZERS)
  add_test(NAME SlurmDialect.AnswersAsSlurmDoes
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/cluster/slurm_dialect/compare ${PROJECT_BINARY_DIR})
  set_tests_properties(SlurmDialect.AnswersAsSlurmDoes PROPERTIES
    ENVIRONMENT MUSTER_TOOLS_DIR=${MUSTER_TOOLS_DIR} SKIP_RETURN_CODE 77 TIMEOUT 300)
endif()

# For scripts/test-libraries.
add_executable(library_tests EXCLUDE_FROM_ALL cluster/libraries_test.cc)
target_link_libraries(library_tests PRIVATE cluster_fixture)
add_executable(nvshmem_bootstrap programs/nvshmem_bootstrap.c)
set_target_properties(nvshmem_bootstrap PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${MUSTER_PROGRAM_DIR})
block()
  set(MUSTER_MPI_STACKS ${MUSTER_FURTHER_STACKS})
  muster_mpi_program(allreduce ${PROJECT_SOURCE_DIR}/examples/allreduce.c)
  muster_mpi_program(mpi_dynamic programs/mpi_dynamic.c)
  muster_mpi_program(mpi_failure programs/mpi_failure.c)
endblock()
