// The node's hardware, found at most once so that no rank has to.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <string>

#include "agent/keeper/cpu_limits.h"
#include "common/hardware.h"

namespace muster::agent {

struct Topology {
  std::string xml;
  wire::Hardware hardware;  // The part that ranks may use.
  bool is_real = true;      // Not if hwloc has been told to read a file, and then nothing is bound.
  // Set in a sketch, which has no XML and knows only cores. It finds the rest.
  std::function<absl::StatusOr<Topology>()> complete;
};

// How much to find out at once. Each takes several times as long as the one before: without the
// sketch, a short command such as `muster run -n 1 hostname` takes a seventh longer.
enum class Detail {
  kSketch,  // Enough for ranks that are not bound. Those that never call init need no more.
  kWhole,   // All that hwloc knows, with the network cards.
  kGpus,    // And the GPUs that ranks can be given.
};

// It changes the environment for a moment, so no other thread may be reading that.
// Without any CPUs in `cpu_limits`, those of this process count.
absl::StatusOr<Topology> DiscoverTopology(Detail detail, const keeper::CpuLimits& cpu_limits = {});

}  // namespace muster::agent
