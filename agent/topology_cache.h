// The topology of this machine, kept in a file from one embedded run to the next. Finding it is a
// sixth of such a run on two cores, and takes longer with each core.
#pragma once

#include <string>

#include "agent/topology.h"

namespace muster::agent {

// As DiscoverTopology without devices. The file holds for one boot, cpuset, affinity and quota.
// One that is stale, damaged or cannot be written only costs the time.
absl::StatusOr<Topology> RecallTopology(const std::string& file);

}  // namespace muster::agent
