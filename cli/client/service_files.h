// The files of this user's `muster up` on this host. An allocation has a service of its own.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "common/rpc/address.h"

namespace muster::cli {

struct ServiceFiles {
  static constexpr std::string_view kLockName = "service.lock";

  // Under MUSTER_HOME, XDG_STATE_HOME or HOME; nothing if none is set.
  static std::optional<ServiceFiles> Locate();

  std::optional<pid_t> RunningProcess() const;
  rpc::Address address() const { return {.path = directory + "/controller.sock"}; }
  // The same methods without gRPC, for our own commands.
  std::string command_socket() const { return directory + "/commands.sock"; }
  // A ServiceRecord, while jobs may be running.
  std::string record() const { return directory + "/service.record"; }
  std::string log() const { return directory + "/service.log"; }

  std::string directory;
};

}  // namespace muster::cli
