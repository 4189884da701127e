// Free slots that a running job has asked to have held for what it will spawn.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "controller/jobs/lifecycle.h"
#include "controller/nodes/node_table.h"

namespace muster::controller {

// Reserved slots count as used. The caller stores the job's record after a change.
class Reservations {
 public:
  // While it lives, a job's reserved slots count as free. Those still free then are held again.
  using Loan = Subscription;

  Reservations(NodeTable& nodes, Lifecycle& lifecycle);

  // All or nothing. Returns the names of the nodes, with commas between.
  absl::StatusOr<std::string> Grant(LiveJob& job, uint32_t slots, uint32_t whole_nodes);

  // None of either releases all.
  void Release(LiveJob& job, uint32_t slots, uint32_t whole_nodes);

  // `job` may be null.
  [[nodiscard]] Loan Lend(LiveJob* job);

 private:
  void OnAccepted(LiveJob& job);
  void Tally(const LiveJob& job, int sign);

  NodeTable& nodes_;
  Lifecycle& lifecycle_;
  std::vector<Subscription> subscriptions_;
};

}  // namespace muster::controller
