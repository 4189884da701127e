// How agents are started on the hosts of a list.
#pragma once

#include <string>

#include "common/job_model.h"

namespace muster::cli {

struct SshFlags {
  std::string command;    // With its options, as a shell would split it. Empty is ssh.
  std::string arguments;  // Further options.
  absl::Duration timeout = absl::Seconds(30);
  absl::Duration node_timeout = kDefaultNodeTimeout;
  // The most logins of one machine, each of which computes a key exchange. Agents do the rest.
  uint32_t width = 64;
};

}  // namespace muster::cli
