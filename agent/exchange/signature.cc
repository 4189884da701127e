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
    uint32_t here = 0;
    job->here().ForEach([&](Rank rank) { here += part.ranks.Contains(rank) ? 1 : 0; });
    if (here < part.ranks.size()) signature.spans_nodes_ = true;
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

std::vector<wire::Peer> Signature::Nodes() const {
  std::vector<wire::Peer> nodes;
  std::set<std::string_view> seen;
  for (const Part& part : parts_) {
    const JobInfo& info = part.job->info();
    for (const NodeId node : info.map.NodesOf(part.ranks)) {
      if (!part.job->IsLost(node) && seen.insert(info.nodes[Number(node)]).second)
        nodes.push_back(part.job->PeerOf(node));
    }
  }
  return nodes;
}

bool Signature::Involves(const std::string& node) const {
  return std::ranges::count(Nodes(), node, &wire::Peer::name) > 0;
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

std::string Signature::Key() const {
  std::vector<local::Members> members;
  for (const Part& part : parts_) {
    for (const RankRange& range : part.ranks.ranges())
      members.push_back({part.job->nspace(), range});
  }
  return Encode(members) + label_;
}

std::string Signature::KeyOf(const wire::Signature& signature) {
  return Encode(MembersOf(signature)) + signature.label();
}

}  // namespace muster::agent
