// What commands take from flags and, failing those, from the environment.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <optional>
#include <string>
#include <vector>

#include "common/job_model.h"
#include "common/rpc/address.h"
#include "common/transport/transport.h"

namespace muster::cli {

struct ConnectionFlags {
  std::string controller;   // Or MUSTER_CONTROLLER. A list with commas.
  std::string certs;        // Or MUSTER_CERTS.
  bool insecure = false;    // Or MUSTER_INSECURE=1.
  bool no_service = false;  // Embedded mode, whatever controller or service there is.
};

// How agents are started on the hosts of a list.
struct SshFlags {
  std::string command;    // With its options, as a shell would split it. Empty is ssh.
  std::string arguments;  // Further options.
  absl::Duration timeout = absl::Seconds(30);
  absl::Duration node_timeout = kDefaultNodeTimeout;
  // The most logins of one machine, each of which computes a key exchange. Agents do the rest.
  uint32_t width = 64;
};

// A list with commas.
absl::StatusOr<std::vector<rpc::Address>> ParseAddresses(const std::string& list);

// Empty if no controller is named.
absl::StatusOr<std::vector<rpc::Address>> NamedControllers(const ConnectionFlags& flags);

// Loads the certificate only if one of `addresses` is TCP. It must then be for `role`, if one is
// given.
absl::StatusOr<transport::Security> SecurityFor(const ConnectionFlags& flags,
                                                const std::vector<rpc::Address>& addresses,
                                                std::optional<rpc::Role> role = std::nullopt);

inline transport::Patience PatienceFor(size_t controllers) {
  return controllers > 1 ? transport::Patience::kShort : transport::Patience::kUsual;
}

// The files of this user's `muster up` on this host. An allocation has a service of its own.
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

std::string DefaultNodeName();

// As a shell finds it. Empty if it does not.
std::string FindCommand(const std::string& name);

std::string OwnProgram();
// The keeper lies with the shim and the rest in a private directory, found from this program's own.
std::string PrivateFile(const std::string& name);
inline std::string KeeperProgram() { return PrivateFile("muster-keeper"); }

}  // namespace muster::cli
