#include "agent/exchange/roster.h"

#include <set>

#include "common/base/codec.h"
#include "common/base/hash.h"

namespace muster::agent {

Roster::Roster(const Signature& signature) {
  std::set<std::string> seen;
  for (const Signature::Part& part : signature.parts()) {
    const JobData& job = *part.job;
    const RankSet nodes = job.info().map.NodesOf(part.ranks);
    std::set<NodeId> left_out = job.lost();
    // Only their names tell that two jobs share a node.
    if (signature.parts().size() > 1) {
      nodes.ForEach([&](uint32_t node) {
        if (!job.IsLost(NodeId{node}) && !seen.insert(job.info().nodes[node]).second)
          left_out.insert(NodeId{node});
      });
    }
    for (auto [begin, end] : nodes.ranges()) {
      for (auto gap = left_out.lower_bound(NodeId{begin});
           gap != left_out.end() && Number(*gap) < end; ++gap) {
        Add(job, std::exchange(begin, Number(*gap) + 1), Number(*gap));
      }
      Add(job, begin, end);
    }
  }
}

void Roster::Add(const JobData& job, uint32_t begin, uint32_t end) {
  if (begin < end) stretches_.push_back({&job, begin, end});
  size_ += end - begin;
}

wire::Peer Roster::operator[](size_t position) const {
  auto stretch = stretches_.begin();
  for (; position >= stretch->end - stretch->begin; ++stretch)
    position -= stretch->end - stretch->begin;
  return stretch->job->PeerOf(NodeId{static_cast<uint32_t>(stretch->begin + position)});
}

std::optional<size_t> Roster::Find(std::string_view node) const {
  size_t position = 0;
  const JobData* searched = nullptr;
  std::optional<uint32_t> found;
  for (const auto& [job, begin, end] : stretches_) {
    if (std::exchange(searched, job) != job) found = job->info().nodes.Find(node);
    if (found && *found >= begin && *found < end) return position + *found - begin;
    position += end - begin;
  }
  return std::nullopt;
}

uint64_t Roster::Hash() const {
  uint64_t hash = 0;
  for (const auto& [job, begin, end] : stretches_)
    hash = StableHash(Encode(local::Members{job->nspace(), {begin, end}}), hash);
  return hash;
}

}  // namespace muster::agent
