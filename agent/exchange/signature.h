// The set of ranks that a fence runs over, which is also its name.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "agent/exchange/job_data.h"
#include "agent/exchange/job_table.h"
#include "common/base/local_protocol.h"

namespace muster::agent {

class Signature {
 public:
  struct Part {
    std::shared_ptr<JobData> job;
    RankSet ranks;
  };

  // In order and without repeats.
  static std::vector<std::string> NamespacesOf(std::span<const local::Members> members);
  static std::vector<local::Members> MembersOf(const wire::Signature& signature);

  // `jobs` are those of NamespacesOf(members). The result is the same however the members are
  // ordered, split or repeated, and whether a whole job is listed or given as a wildcard.
  static absl::StatusOr<Signature> Resolve(std::span<const local::Members> members,
                                           const JobTable::Jobs& jobs, std::string label);

  const std::vector<Part>& parts() const { return parts_; }
  uint64_t size() const;
  bool Contains(const JobData& job, Rank rank) const;

  // Whether its ranks were ever on more than one node.
  bool spans_nodes() const { return spans_nodes_; }

  wire::Signature ToWire() const;

  // Equal for equal sets.
  std::string Key() const { return KeyOf(ToWire()); }
  static std::string KeyOf(const wire::Signature& signature);

 private:
  std::vector<Part> parts_;
  std::string label_;
  bool spans_nodes_ = false;
};

}  // namespace muster::agent
