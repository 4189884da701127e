// The values of --map-by, --rank-by and --bind-to, and of --output.
#pragma once

#include <absl/status/status.h>

#include <string>

#include "muster/v1/job.pb.h"

namespace muster::spec {

// What a mapping says that is not for v1::Placement to hold.
struct MappingExtras {
  bool oversubscribe = false;
  bool rank_file = false;
  std::string file;  // Of ranks, or else of hosts.
};

absl::Status ParseMapBy(const std::string& text, v1::Placement& placement, MappingExtras& extras);
absl::Status ParseRankBy(const std::string& text, v1::Placement& placement);
absl::Status ParseBindTo(const std::string& text, v1::Placement& placement);

// Paths are left as they are written.
absl::Status ParseOutput(const std::string& list, v1::OutputFormat& format);
void SetOutputFiles(const std::string& path, bool is_directory, v1::OutputFormat& format);

// A time that has been asked for stays before the tag.
void SetTag(const std::string& tag, v1::OutputFormat& format);

// Makes text stand for itself in a pattern of v1::OutputFormat.
std::string EscapePattern(const std::string& text);

}  // namespace muster::spec
