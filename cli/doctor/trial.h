// A `muster run` of the doctor's own, in another process, so that one host's failure or silence
// does not hide the others.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <span>
#include <string>
#include <vector>

#include "muster/v1/placement.pb.h"

namespace muster::cli {

// Runs `command` once on each of the hosts, and returns what it has printed. Without hosts, it runs
// where a job would that names none. Any thread may call this.
absl::StatusOr<std::string> RunTrial(std::span<const v1::Host> hosts,
                                     std::vector<std::string> options,
                                     const std::vector<std::string>& command,
                                     absl::Duration patience);

}  // namespace muster::cli
