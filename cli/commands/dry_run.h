// `muster run --dry-run`.
#pragma once

#include "cli/client/client.h"

namespace muster::cli {

// Prints where the ranks would run. Unless that is JSON, what would be set for their MPI library
// follows on stderr.
absl::Status ShowPlan(Client& client, const v1::JobSpec& spec);

}  // namespace muster::cli
