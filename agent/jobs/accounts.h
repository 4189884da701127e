// Whose jobs this agent runs, and as whom.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "agent/keeper/protocol.h"
#include "common/job_model.h"

namespace muster::agent {

struct AccountPolicy {
  bool allow_root = false;
  // Users whose jobs run as the agent's own, unprivileged user. "*" is all.
  std::vector<std::string> guests;
};

// Says in `plan` whom the job runs as, and returns that user. PERMISSION_DENIED if it may not run.
absl::StatusOr<uid_t> AssignAccount(const wire::LaunchJob& launch, const AccountPolicy& policy,
                                    keeper::Launch& plan);

}  // namespace muster::agent
