// The node's hardware, found once so that no rank has to.
#pragma once

#include <absl/status/statusor.h>

#include <string>

namespace muster::agent {

struct Topology {
  std::string xml;
  uint32_t cores = 0;  // Those that this process may run on.
};

// Looking for network cards and GPUs takes several times as long as all the rest. It changes the
// environment for a moment, so it must be called before there are other threads.
absl::StatusOr<Topology> DiscoverTopology(bool with_devices);

}  // namespace muster::agent
