// `muster run --dry-run`.
#pragma once

#include "cli/client/client.h"

namespace muster::cli {

// Prints where the ranks would run. What would be set for their MPI library goes to stderr.
absl::Status ShowPlan(Client& client, const v1::JobSpec& spec);

}  // namespace muster::cli
