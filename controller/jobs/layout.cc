#include "controller/jobs/layout.h"

#include <algorithm>
#include <optional>

namespace muster::controller {
namespace {

struct Candidate {
  const Node* node;
  uint32_t free_slots;
  std::optional<NodeId> id;  // Once it has ranks.
};

std::vector<Candidate> OpenNodes(const NodeTable& nodes, const LiveJob* parent) {
  std::vector<Candidate> open;
  size_t first = 0;
  for (const auto& [name, node] : nodes.all()) {
    if (parent != nullptr && name == parent->NodeOf(parent->job().size() - 1)) first = open.size();
    if (node.is_open()) open.push_back({&node, node.free_slots()});
  }
  std::rotate(open.begin(), open.begin() + static_cast<ptrdiff_t>(first), open.end());
  return open;
}

// If none of the app's own hosts is open, though another app's is, any will do.
std::vector<Candidate*> AllowedFor(const v1::App& app, std::vector<Candidate>& open) {
  std::vector<Candidate*> all;
  std::vector<Candidate*> named;
  for (Candidate& candidate : open) {
    all.push_back(&candidate);
    const std::string& name = candidate.node->record.peer().name();
    if (std::count(app.hosts().begin(), app.hosts().end(), name) > 0) named.push_back(&candidate);
  }
  return named.empty() ? all : named;
}

}  // namespace

std::set<std::string> HostsOf(const v1::JobSpec& spec) {
  std::set<std::string> hosts;
  for (const v1::App& app : spec.apps()) {
    if (app.hosts().empty()) return {};
    hosts.insert(app.hosts().begin(), app.hosts().end());
  }
  return hosts;
}

wire::Layout Lay(const v1::JobSpec& spec, const NodeTable& nodes, const LiveJob* parent) {
  std::vector<Candidate> open = OpenNodes(nodes, parent);
  wire::Layout layout;
  RankMap map;
  for (const v1::App& app : spec.apps()) {
    const std::vector<Candidate*> allowed = AllowedFor(app, open);
    std::vector<Offer> offers;
    offers.reserve(allowed.size());
    for (const Candidate* each : allowed)
      offers.push_back({each->node->record.slots(), each->free_slots});
    const std::vector<uint32_t> ranks = Place(app.count(), offers);
    for (size_t index = 0; index < allowed.size(); ++index) {
      Candidate& candidate = *allowed[index];
      if (ranks[index] == 0) continue;
      if (!candidate.id) {
        candidate.id = NodeId{static_cast<uint32_t>(layout.nodes_size())};
        *layout.add_nodes() = candidate.node->record.peer();
      }
      map.Append(*candidate.id, ranks[index]);
      candidate.free_slots -= std::min(candidate.free_slots, ranks[index]);
    }
  }
  StoreMap(map, layout);
  // The job's own ranks, and as many more as could be spawned now.
  uint32_t universe = map.size();
  for (const Candidate& candidate : open) universe += candidate.free_slots;
  layout.set_universe_size(universe);
  return layout;
}

}  // namespace muster::controller
