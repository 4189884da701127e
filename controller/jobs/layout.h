// Lays a job over the nodes: what they offer it, and where placement then puts it.
#pragma once

#include "controller/jobs/live_job.h"
#include "controller/nodes/node_table.h"
#include "controller/placement/placement.h"

namespace muster::controller {

// A job's host names must have been resolved.
class Surveyor {
 public:
  struct Options {
    std::string head_node;  // The controller's own host.
    // Off on a user's own machines, where other programs share the cores.
    bool bind_by_default = true;
  };
  enum class When { kNow, kIdle };

  Surveyor(const NodeTable& nodes, Options options) : nodes_(nodes), options_(std::move(options)) {}

  Supply SupplyFor(const v1::JobSpec& spec) const;
  uint64_t NaturalSizeOf(const v1::JobSpec& spec) const;

  // A job with a `parent` begins on the node where that one's ranks stopped.
  absl::StatusOr<Laid> Lay(const v1::JobSpec& spec, When when, const LiveJob* parent) const;

 private:
  // Calls `visit` for each node that the job may use, in order, with its offer as it is now.
  void ForEachOffer(const v1::JobSpec& spec,
                    const std::function<void(const Node&, Offer)>& visit) const;
  std::vector<Offer> OpenOffers(const v1::JobSpec& spec, When when) const;

  const NodeTable& nodes_;
  const Options options_;
};

Demand DemandOf(const v1::JobSpec& spec);

}  // namespace muster::controller
