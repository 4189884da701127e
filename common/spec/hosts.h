// Lists of hosts, in the dialects of Open MPI, Hydra and Slurm.
#pragma once

#include "common/spec/text_file.h"
#include "muster/v1/placement.pb.h"

namespace muster::spec {

// In the order written, with repeats.
struct HostList {
  std::vector<v1::Host> hosts;
  std::vector<std::string> excluded;
};

// "a,b:4,^c". A host without a count has 0 slots, which the caller gives a meaning.
absl::StatusOr<HostList> ParseHostList(const std::string& list);

// A line is a host, with ":4" or "slots=4" after it. Where a host is repeated, each line without a
// count is one slot.
absl::StatusOr<HostList> ParseHostFile(const UserFile& file);

// From SLURM_JOB_NODELIST, such as "n[01-03,7],gpu", and counts such as "4(x3),2,8", or none.
absl::StatusOr<HostList> ParseSlurmHosts(const std::string& nodes, const std::string& counts);

// "rank 0=a slot=0:1-2" on each line. The result is by rank, and has no gap.
absl::StatusOr<std::vector<v1::Placement::Seat>> ParseRankFile(const UserFile& file);

// False of "+n2" and "+e", which stand for hosts of another list.
inline bool IsHostName(const std::string& host) { return !host.starts_with('+'); }

// Whether one is the other's short name, or they differ only in case.
bool MayBeSameHost(const std::string& a, const std::string& b);

}  // namespace muster::spec
