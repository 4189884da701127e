// The node's hardware, found at most once so that no rank has to.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "agent/keeper/cpu_limits.h"
#include "common/hardware.h"

namespace muster::agent {

struct Topology {
  std::string xml;
  wire::Hardware hardware;  // The part that ranks may use.
  bool is_real = true;      // Not if hwloc has been told to read a file, and then nothing is bound.
};

// Asking the vendors' libraries for GPUs takes several times as long as all the rest.
enum class Gpus { kIgnore, kFind };

// It changes the environment for a moment, so no other thread may be reading that.
// Without any CPUs in `cpu_limits`, those of this process count.
absl::StatusOr<Topology> DiscoverTopology(Gpus gpus, const keeper::CpuLimits& cpu_limits = {});

}  // namespace muster::agent
