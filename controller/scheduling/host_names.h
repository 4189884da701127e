// The hosts that a job names, and the nodes that they are.
#pragma once

#include "common/spec/hosts.h"
#include "controller/nodes/resource_table.h"

namespace muster::controller {

// Replaces each host name in the job with that of its node. FAILED_PRECONDITION names one that is
// no node, and INVALID_ARGUMENT one that could be several; the job can then be tried again later.
absl::Status ResolveHosts(wire::PlacementRequest& request, const ResourceTable& nodes);

// For use while no node joins or goes.
class NodeFinder {
 public:
  explicit NodeFinder(const ResourceTable& nodes) : nodes_(nodes) {}

  // FAILED_PRECONDITION if there is none.
  absl::StatusOr<std::string> NodeNamed(const std::string& host);

 private:
  const ResourceTable& nodes_;
  std::vector<std::string> names_;  // These two are made when a name is first not exact.
  spec::HostIndex index_;
};

}  // namespace muster::controller
