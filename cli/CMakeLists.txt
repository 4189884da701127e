muster_library(muster_cli
  SOURCES client.cc client_file.cc command_line.cc diagnosis_commands.cc follow.cc input_sender.cc
          job_commands.cc job_control.cc job_list.cc line_merger.cc links.cc listings.cc
          mpi_installations.cc name_commands.cc output_feed.cc output_writer.cc raw_terminal.cc
          report.cc settings.cc standalone.cc state.cc store_commands.cc
          daemons/agent.cc daemons/controller.cc daemons/monitor.cc daemons/serve.cc
          doctor/doctor.cc doctor/examine.cc doctor/findings.cc doctor/trial.cc
          fleet/addresses.cc fleet/allocation.cc fleet/fleet.cc fleet/guest_agent.cc
          fleet/host_lists.cc fleet/login.cc fleet/remote_start.cc fleet/stand_ins.cc
          run/arguments.cc run/batch_scripts.cc run/dialect.cc run/hydra.cc run/intel.cc run/launch.cc
          run/line.cc run/open_mpi.cc run/options.cc run/parameters.cc run/redirected_input.cc
          run/singleton.cc
          service/down.cc service/presence.cc service/up.cc
  USES muster_agent muster_controller muster_keeper muster_transport)
target_link_libraries(muster_cli PRIVATE CLI11::CLI11 libevent)
target_compile_definitions(muster_cli PRIVATE MUSTER_VERSION="${PROJECT_VERSION}")

add_library(metrics MODULE daemons/prometheus.cc)
target_link_libraries(metrics PRIVATE PkgConfig::prometheus)
set_target_properties(metrics PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${MUSTER_PRIVATE_DIR})

add_executable(muster descriptors.cc main.cc no_udev.cc)
set(runner _ZN6google8protobuf8internal20AddDescriptorsRunnerC1EPKNS1_15DescriptorTableE)
target_compile_definitions(muster PRIVATE MUSTER_DESCRIPTOR_RUNNER="${runner}")
target_link_options(muster PRIVATE LINKER:--wrap=${runner})
target_link_libraries(muster PRIVATE muster_cli)
target_link_options(muster PRIVATE LINKER:--as-needed)
if(NOT MUSTER_SANITIZERS)
  target_link_options(muster PRIVATE -static-libstdc++ -static-libgcc)
endif()
option(MUSTER_PIE "Link muster position-independent: safer, and a millisecond slower to start" OFF)
if(NOT MUSTER_PIE AND NOT MUSTER_SANITIZERS)
  target_link_options(muster PRIVATE -no-pie)
endif()
set_target_properties(muster PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${MUSTER_BIN_DIR})
add_dependencies(muster metrics muster-gateway muster-keeper pmix)
