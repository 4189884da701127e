// What the keeper must start for a job on this node.
#pragma once

#include "agent/exchange/job_data.h"
#include "agent/keeper/protocol.h"
#include "muster/internal/v1/control.pb.h"

namespace muster::agent {

struct LaunchSite {
  std::string node;
  std::string socket;         // Where ranks find this agent.
  bool in_container = false;  // Its files are not those that the job's caller has.
};

// The result lacks the topology and the memo.
keeper::Launch PlanLaunch(const wire::LaunchJob& launch, const JobData& job,
                          const LaunchSite& site);

}  // namespace muster::agent
