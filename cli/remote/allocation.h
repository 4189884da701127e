// The nodes that a batch system has given this process, and its way of starting a program on them.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "muster/v1/placement.pb.h"

namespace muster::cli {

enum class BatchSystem { kSlurm, kPbs, kLsf, kGridEngine };

struct Allocation {
  BatchSystem system{};
  std::vector<v1::Host> hosts;  // With repeats, whose slots add up.
  // The words before a host's name, or for srun before its options. Empty if the system's command
  // is not installed, and then the hosts are reached over ssh.
  std::vector<std::string> remote_start;
};

// Such as "slurm-1234". Empty outside an allocation.
std::string AllocationName();

// Nothing outside one. INVALID_ARGUMENT if its list of nodes cannot be read.
absl::StatusOr<std::optional<Allocation>> FindAllocation();

}  // namespace muster::cli
