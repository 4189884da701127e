// The node's hardware, found once so that no rank has to.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "agent/keeper/confines.h"
#include "common/hardware.h"

namespace muster::agent {

struct Topology {
  std::string xml;
  wire::Hardware hardware;  // The part that ranks may use.
  bool is_real = true;      // Not if hwloc has been told to read a file, and then nothing is bound.
};

// Looking for network cards and GPUs takes several times as long as all the rest. It changes the
// environment for a moment, so it must be called before there are other threads.
// Without any CPUs in `confines`, those of this process count.
absl::StatusOr<Topology> DiscoverTopology(bool with_devices, const keeper::Confines& confines = {});

}  // namespace muster::agent
