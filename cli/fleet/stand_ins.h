// Nodes for a dry run that logs in nowhere. Each has this machine's hardware, and no agent.
#pragma once

#include "cli/fleet/fleet.h"

namespace muster::cli {

// It must outlive the table.
class StandIns final : private controller::AgentSession {
 public:
  absl::Status Register(controller::NodeTable& nodes, const FleetOptions& fleet);

 private:
  void Send(const wire::SessionResponse& /*order*/) override {}
  void Dismiss(const absl::Status& /*why*/) override {}
};

}  // namespace muster::cli
