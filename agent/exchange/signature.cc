#include "agent/exchange/signature.h"

#include <algorithm>
#include <set>

#include "common/base/codec.h"
#include "common/job_model.h"
#include "common/text.h"

namespace muster::agent {

std::vector<std::string> Signature::NamespacesOf(std::span<const local::Members> members) {
  std::set<std::string> nspaces;
  for (const local::Members& some : members) nspaces.insert(some.nspace);
  return {nspaces.begin(), nspaces.end()};
}

std::vector<local::Members> Signature::MembersOf(const wire::Signature& signature) {
  std::vector<local::Members> members;
  for (const wire::Signature::Part& part : signature.parts()) {
    for (int i = 0; i + 1 < part.bounds_size(); i += 2) {
      members.push_back({part.nspace(), {part.bounds(i), part.bounds(i + 1)}});
    }
  }
  return members;
}

absl::StatusOr<Signature> Signature::Resolve(std::span<const local::Members> members,
                                             const JobTable::Jobs& jobs, std::string label) {
  Signature signature;
  signature.label_ = std::move(label);
  for (const std::shared_ptr<JobData>& job : jobs) {
    Part& part = signature.parts_.emplace_back(Part{job});
    const uint32_t size = job->info().size();
    for (const local::Members& some : members) {
      if (some.nspace != job->nspace()) continue;
      const RankRange range = some.ranks == kAllRanks ? RankRange{0, size} : some.ranks;
      if (range.begin >= range.end || range.end > size) {
        return absl::InvalidArgumentError(Cat("job '", some.nspace, "' has ", Count(size, "rank"),
                                              ", so rank ", range.end - 1, " is not one of them"));
      }
      part.ranks.Add(range);
    }
    const auto is_here = [&](const RankRange& range) { return job->here().Contains(range); };
    if (!std::ranges::all_of(part.ranks.ranges(), is_here)) signature.spans_nodes_ = true;
  }
  if (signature.parts_.empty()) return absl::InvalidArgumentError("the set of ranks is empty");
  return signature;
}

uint64_t Signature::size() const {
  uint64_t total = 0;
  for (const Part& part : parts_) total += part.ranks.size();
  return total;
}

bool Signature::Contains(const JobData& job, Rank rank) const {
  return std::ranges::any_of(parts_, [&](const Part& part) {
    return part.job.get() == &job && part.ranks.Contains(rank);
  });
}

wire::Signature Signature::ToWire() const {
  wire::Signature signature;
  signature.set_label(label_);
  for (const Part& part : parts_) {
    wire::Signature::Part& added = *signature.add_parts();
    added.set_nspace(part.job->nspace());
    *added.mutable_bounds() = ToBounds(part.ranks);
  }
  return signature;
}

std::string Signature::KeyOf(const wire::Signature& signature) {
  return Encode(MembersOf(signature)) + signature.label();
}

}  // namespace muster::agent
