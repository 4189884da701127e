// What `muster doctor` makes of its visits to the hosts.
#pragma once

#include <absl/time/time.h>

#include <optional>
#include <span>

#include "cli/doctor/host_report.h"

namespace muster::cli {

struct Visit {
  std::string host;
  std::optional<HostReport> report;
  std::string failure;  // If there is none.
  // By our clock. The host has read its own in between.
  absl::Time begun;
  absl::Time ended;
};

struct Problem {
  std::string what;
  std::string remedy;
};

// Of the job that is asked about.
struct Patient {
  std::string directory;
  std::string program;  // May be empty.
};

std::string DescribeVisit(const Visit& visit, const Patient& patient);
std::vector<Problem> FindProblems(std::span<const Visit> visits, const Patient& patient);

}  // namespace muster::cli
