// The GPUs that a node offers, and the CPUs near each.
#pragma once

#include <hwloc.h>

#include <vector>

#include "common/hardware.h"

namespace muster::agent {

// `threads` are those of `hardware`. Where this process has been told which GPUs it may see, as
// under a batch system, it keeps to those.
void AddGpus(hwloc_topology_t topology, const std::vector<hwloc_obj_t>& threads,
             wire::Hardware& hardware);

}  // namespace muster::agent
