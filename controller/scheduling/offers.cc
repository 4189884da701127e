#include "controller/scheduling/offers.h"

#include <algorithm>

#include "common/base/hash.h"
#include "common/spec/hosts.h"
#include "common/text.h"

namespace muster::controller {
namespace {

// The nodes that the job is confined to, each once, with their slots added up. None if it is free.
std::vector<v1::Host> HostsOf(const wire::PlacementRequest& request) {
  std::vector<v1::Host> hosts;
  std::map<std::string, size_t> positions;
  const auto add = [&](const v1::Host& host) {
    if (positions.try_emplace(host.name(), hosts.size()).second) return hosts.push_back(host);
    v1::Host& sum = hosts[positions[host.name()]];
    const auto plus = [](uint64_t a, uint64_t b) {
      return a == 0 || b == 0 ? 0 : std::min<uint64_t>(a + b, kMaxRanksPerNode);
    };
    sum.set_slots(plus(sum.slots(), host.slots()));
    sum.set_max_slots(plus(sum.max_slots(), host.max_slots()));
  };
  for (const v1::Host& host : request.placement().hosts()) add(host);
  const bool has_list = !hosts.empty();
  for (const v1::App& app : request.apps()) {
    if (!has_list && app.hosts().empty()) return {};
    for (const v1::Host& host : has_list ? app.added_hosts() : app.hosts()) add(host);
  }
  return hosts;
}

Offer WhenIdle(Offer offer) {
  offer.free_slots = offer.slots;
  offer.taken = nullptr;
  return offer;
}

uint32_t FreeSlots(const Offers& offers, const std::string& name, const NodeResources& node) {
  const uint32_t free = node.FreeSlots(offers.parent);
  const bool withholds = offers.withheld != nullptr && offers.withheld->contains(name);
  return free - std::min(free, withholds ? offers.withheld->at(name) : 0);
}

// Calls `visit` for each node that the job may use, in order, with its offer as it is now.
void ForEachOffer(const Offers& offers,
                  const std::function<void(const NodeResources&, Offer)>& visit) {
  const v1::Placement& placement = offers.request.placement();
  const std::set<std::string_view> excluded(placement.excluded_hosts().begin(),
                                            placement.excluded_hosts().end());
  const auto offer = [&](const std::string& name, const NodeResources& node,
                         const v1::Host& listed) {
    if (node.record.slots() == 0 || excluded.contains(name) ||
        (placement.avoid_head() && spec::MayBeSameHost(name, offers.defaults.head_node))) {
      return;
    }
    visit(node,
          {.name = name,
           .hardware = &node.record.hardware(),
           .slots = node.record.slots(),
           .free_slots = FreeSlots(offers, name, node),
           .slots_are_cores = node.slots_are_cores,
           .binds_by_default = node.slots_are_cores && offers.defaults.bind_by_default,
           .taken = &node.allocations,
           .listed_slots = listed.slots(),
           .max_ranks = listed.max_slots() == 0 ? kMaxRanksPerNode
                                                : std::min(listed.max_slots(), kMaxRanksPerNode)});
  };
  const ResourceTable::Nodes& nodes = offers.resources.all();
  const std::vector<v1::Host> hosts = HostsOf(offers.request);
  for (const v1::Host& host : hosts) {
    if (const auto node = nodes.find(host.name()); node != nodes.end())
      offer(node->first, node->second, host);
  }
  if (!hosts.empty()) return;
  for (const auto& [name, node] : nodes) offer(name, node, v1::Host::default_instance());
}

std::vector<Offer> OpenOffers(const Offers& offers, Offers::When when) {
  std::vector<Offer> open;
  ForEachOffer(offers, [&](const NodeResources& node, Offer offer) {
    if (node.is_open())
      open.push_back(when == Offers::When::kNow ? std::move(offer) : WhenIdle(std::move(offer)));
  });
  return open;
}

}  // namespace

Demand DemandOf(const wire::PlacementRequest& request) {
  const v1::Placement& placement = request.placement();
  Demand demand{SizeOf(request.apps()), request.oversubscribe()};
  if (placement.cpus_per_rank() > 1) demand.each += Cat(" of ", placement.cpus_per_rank(), " CPUs");
  if (placement.gpus_per_rank() > 0)
    demand.each += Cat(" with ", Count(placement.gpus_per_rank(), "GPU"));
  return demand;
}

Supply Offers::Total() const {
  Supply supply;
  ForEachOffer(*this, [&](const NodeResources& node, const Offer& offer) {
    const uint32_t slots = RoomOn(request, WhenIdle(offer));
    const bool lost = node.availability == Availability::kLost;
    (lost ? supply.lost_slots : supply.slots) += slots;
    if (!lost) ++supply.nodes;
    if (!node.is_open()) return;
    ++supply.open_nodes;
    supply.open_slots += slots;
    supply.free_slots += RoomOn(request, offer);
  });
  return supply;
}

uint64_t Offers::NaturalSize() const {
  return controller::NaturalSize(request, OpenOffers(*this, When::kIdle));
}

absl::StatusOr<Allocation> Offers::Allocate(When when) const {
  std::vector<Offer> open = OpenOffers(*this, when);
  std::rotate(open.begin(), std::ranges::find(open, first_node, &Offer::name), open.end());
  absl::StatusOr<Plan> plan = Place(request, open);
  if (!plan.ok()) return plan.status();

  // The universe is the job's own ranks, and as many more as could be spawned now.
  uint64_t universe = plan->map.size();
  for (const auto& [name, node] : resources.all())
    universe += node.is_open() ? FreeSlots(*this, name, node) : 0;
  Allocation allocation{.request = request, .nodes = std::move(plan->allocations)};
  for (const size_t index : plan->offers) {
    const NodeResources& node = resources.at(open[index].name);
    universe -= std::min(FreeSlots(*this, open[index].name, node),
                         allocation.nodes[allocation.keepers.size()].slots());
    *allocation.layout.add_nodes() = node.record.peer();
    allocation.keepers.push_back(StableHash(node.record.keeper()));
  }
  StoreMap(plan->map, allocation.layout);
  const uint32_t asked = request.placement().universe_size();
  allocation.layout.set_universe_size(asked == 0 ? universe : asked);
  return allocation;
}

}  // namespace muster::controller
