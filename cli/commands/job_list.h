// Commands that take several jobs, as in `muster kill 1 3-7`.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <string>
#include <vector>

#include "cli/client/client.h"

namespace muster::cli {

// Each word is an id, a range such as "3-7", or a list of those with commas. The result has each id
// once, in the order written.
absl::StatusOr<std::vector<uint64_t>> ParseJobIds(const std::vector<std::string>& words);

// Calls `act` for each job, over one connection. A failure is told to the user and does not keep
// the other jobs from their turn, unless the controller cannot be reached. Returns the exit status
// for the first failure.
int ForEachJob(const ConnectionFlags& flags, const std::vector<uint64_t>& job_ids,
               const std::function<absl::Status(Client&, uint64_t job_id)>& act);

}  // namespace muster::cli
