// The values of --map-by, --rank-by and --bind-to.
#pragma once

#include <absl/status/status.h>

#include <optional>
#include <string>

#include "muster/v1/job.pb.h"

namespace muster::spec {

// What a mapping says that is not for v1::Placement to hold.
struct MappingExtras {
  bool oversubscribe = false;
  bool rank_file = false;
  std::string file;  // Of ranks, or else of hosts.
};

// Hydra's OBJECT[:N].
struct Unit {
  v1::Level level = v1::LEVEL_UNSPECIFIED;
  uint32_t count = 1;
};
std::optional<Unit> ParseUnit(const std::string& text);

absl::Status ParseMapBy(const std::string& text, v1::Placement& placement, MappingExtras& extras);
absl::Status ParseRankBy(const std::string& text, v1::Placement& placement);
absl::Status ParseBindTo(const std::string& text, v1::Placement& placement);

}  // namespace muster::spec
