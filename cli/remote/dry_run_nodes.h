// Nodes for a dry run that logs in nowhere. Each has this machine's hardware, and no agent.
#pragma once

#include "cli/remote/remote_agents.h"

namespace muster::cli {

// It must outlive the table.
class DryRunNodes final : private controller::AgentSession {
 public:
  absl::Status Register(controller::NodeTable& nodes, const RemoteOptions& remote);

 private:
  void Send(const wire::SessionResponse& /*order*/) override {}
  void Dismiss(const absl::Status& /*why*/) override {}
};

}  // namespace muster::cli
