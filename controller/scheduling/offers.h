// What the nodes offer a job, and where placement then puts it. Pure functions of the table of
// resources.
#pragma once

#include "controller/job/events.h"
#include "controller/nodes/resource_table.h"
#include "controller/placement/placement.h"

namespace muster::controller {

struct PlacementDefaults {
  std::string head_node;  // The controller's own host.
  // Off on a user's own machines, where other programs share the cores.
  bool bind_by_default = true;
};

// The resources as one job sees them. Its host names must have been resolved.
struct Offers {
  enum class When { kNow, kIdle };

  Supply Total() const;
  // Of a job that does not say.
  uint64_t NaturalSize() const;
  absl::StatusOr<Allocation> Allocate(When when) const;

  const wire::PlacementRequest& request;
  const ResourceTable& resources;
  const PlacementDefaults& defaults;
  JobId parent{};                         // Its reserved slots are free for this job.
  std::string first_node;                 // Where to begin, if it is one of the nodes.
  const SlotsByNode* withheld = nullptr;  // For jobs that are ahead in the queue.
};

Demand DemandOf(const wire::PlacementRequest& request);

}  // namespace muster::controller
