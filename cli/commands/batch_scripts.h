// Scripts that were written for a batch system, which runs them once.
#pragma once

#include <absl/status/status.h>

#include "muster/v1/job.pb.h"

namespace muster::cli {

// INVALID_ARGUMENT if the job would run one on each rank, or ignore what it asks for.
absl::Status RefuseBatchScripts(const v1::JobSpec& spec);

}  // namespace muster::cli
