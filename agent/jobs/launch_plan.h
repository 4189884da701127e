// What the keeper must start for a job on this node, and with which environment.
#pragma once

#include "agent/exchange/job_data.h"
#include "agent/keeper/protocol.h"
#include "muster/internal/v1/control.pb.h"

namespace muster::agent {

// `socket` is where ranks find this agent. The result lacks the topology and the memo.
keeper::Launch PlanLaunch(const wire::LaunchJob& launch, const JobData& job,
                          const std::string& own_node, const std::string& socket);

}  // namespace muster::agent
