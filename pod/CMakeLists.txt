# Static, so that it runs in any user's image.
add_executable(muster-pod
  environment.cc images_launcher.cc install.cc main.cc sshd.cc sshd_ports.cc tools.cc)
target_link_libraries(muster-pod PRIVATE muster_sanitizers muster_base)
set_target_properties(muster-pod PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${MUSTER_PRIVATE_DIR})
if(NOT MUSTER_SANITIZERS)
  target_link_options(muster-pod PRIVATE -static)
endif()
