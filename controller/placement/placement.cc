#include "controller/placement/placement.h"

#include <algorithm>

#include "common/text.h"

namespace muster::controller {

Admission Admit(const Demand& demand, const Supply& supply, size_t jobs_ahead) {
  if (demand.oversubscribe) {
    if (demand.ranks > supply.nodes * kMaxRanksPerNode) return Admission::kNever;
    const bool fits = demand.ranks <= supply.open_nodes * kMaxRanksPerNode;
    return fits ? Admission::kStart : Admission::kWaitAside;
  }
  if (demand.ranks > supply.slots) return Admission::kNever;
  if (demand.ranks > supply.open_slots) return Admission::kWaitAside;
  const bool fits = jobs_ahead == 0 && demand.ranks <= supply.free_slots;
  return fits ? Admission::kStart : Admission::kWaitInTurn;
}

std::string Shortage(const Demand& demand, const Supply& supply, size_t jobs_ahead) {
  const std::string needs = Cat("it needs ", Count(demand.ranks, "slot"));
  switch (Admit(demand, supply, jobs_ahead)) {
    case Admission::kStart: return "";
    case Admission::kWaitInTurn:
      return Cat(needs, ", and ", supply.free_slots, " of ", supply.open_slots, " are free",
                 jobs_ahead == 0 ? "" : Cat("; it is behind ", Count(jobs_ahead, "other job")));
    case Admission::kWaitAside:
      return Cat(needs, ", and ", supply.slots - supply.open_slots, " of the ", supply.slots,
                 " are on nodes that are drained or away");
    case Admission::kNever: break;
  }
  if (supply.nodes == 0) return Cat(needs, ", and no node has registered");
  if (demand.oversubscribe) {
    return Cat("it has ", demand.ranks, " ranks, and ", Count(supply.nodes, "node"),
               " can run at most ", supply.nodes * kMaxRanksPerNode);
  }
  return Cat(needs, ", and there are only ", supply.slots, " on ", Count(supply.nodes, "node"));
}

std::vector<uint32_t> Place(uint64_t ranks, std::span<const Offer> offers) {
  std::vector<uint32_t> placed(offers.size());
  const auto give = [&](size_t node, uint64_t wanted) {
    const uint64_t given = std::min({wanted, ranks, uint64_t{kMaxRanksPerNode} - placed[node]});
    placed[node] += given;
    ranks -= given;
    return given;
  };
  uint64_t all_slots = 0;
  for (size_t node = 0; node < offers.size(); ++node) {
    give(node, offers[node].free_slots);
    all_slots += offers[node].slots;
  }
  // Each round gives every node its share of what is left, rounded down but at least one.
  for (uint64_t given = 1; ranks > 0 && given > 0;) {
    const uint64_t left = ranks;
    given = 0;
    for (size_t node = 0; node < offers.size(); ++node) {
      given += give(node, std::max<uint64_t>(1, left * offers[node].slots / all_slots));
    }
  }
  return placed;
}

}  // namespace muster::controller
