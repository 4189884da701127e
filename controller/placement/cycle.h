// The masks of a v1::Placement::Cycle.
#pragma once

#include <absl/status/statusor.h>

#include <vector>

#include "common/hardware.h"

namespace muster::controller {

// Positions among a node's hardware threads, ascending.
using Mask = std::vector<uint32_t>;

// One for each rank, cut from the `usable` threads, of which there must be some. An empty one
// leaves its rank unbound. FAILED_PRECONDITION says what the node lacks, in words that follow its
// name.
absl::StatusOr<std::vector<Mask>> CycleMasks(const v1::Placement& placement,
                                             const wire::Hardware& hardware, const Mask& usable,
                                             uint32_t ranks);

}  // namespace muster::controller
