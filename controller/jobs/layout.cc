#include "controller/jobs/layout.h"

#include <algorithm>

#include "common/spec/hosts.h"
#include "common/text.h"
#include "controller/jobs/validation.h"

namespace muster::controller {
namespace {

// The nodes that the job is confined to, each once, with their slots added up. None if it is free.
std::vector<v1::Host> HostsOf(const v1::JobSpec& spec) {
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
  for (const v1::Host& host : spec.placement().hosts()) add(host);
  const bool has_list = !hosts.empty();
  for (const v1::App& app : spec.apps()) {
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

}  // namespace

Demand DemandOf(const v1::JobSpec& spec) {
  const v1::Placement& placement = spec.placement();
  Demand demand{SizeOf(spec), spec.oversubscribe()};
  if (placement.cpus_per_rank() > 1) demand.each += Cat(" of ", placement.cpus_per_rank(), " CPUs");
  if (placement.gpus_per_rank() > 0)
    demand.each += Cat(" with ", Count(placement.gpus_per_rank(), "GPU"));
  return demand;
}

void Surveyor::ForEachOffer(const v1::JobSpec& spec,
                            const std::function<void(const Node&, Offer)>& visit) const {
  const v1::Placement& placement = spec.placement();
  const std::set<std::string_view> excluded(placement.excluded_hosts().begin(),
                                            placement.excluded_hosts().end());
  const auto offer = [&](const std::string& name, const Node& node, const v1::Host& listed) {
    if (node.record.slots() == 0 || excluded.contains(name) ||
        (placement.avoid_head() && spec::MayBeSameHost(name, options_.head_node))) {
      return;
    }
    visit(node,
          {.name = name,
           .hardware = &node.record.hardware(),
           .slots = node.record.slots(),
           .free_slots = node.free_slots(),
           .slots_are_cores = node.slots_are_cores,
           .binds_by_default = node.slots_are_cores && options_.bind_by_default,
           .taken = &node.seatings,
           .listed_slots = listed.slots(),
           .max_ranks = listed.max_slots() == 0 ? kMaxRanksPerNode
                                                : std::min(listed.max_slots(), kMaxRanksPerNode)});
  };
  const std::vector<v1::Host> hosts = HostsOf(spec);
  for (const v1::Host& host : hosts) {
    if (const auto node = nodes_.all().find(host.name()); node != nodes_.all().end())
      offer(node->first, node->second, host);
  }
  if (!hosts.empty()) return;
  for (const auto& [name, node] : nodes_.all()) offer(name, node, v1::Host::default_instance());
}

std::vector<Offer> Surveyor::OpenOffers(const v1::JobSpec& spec, When when) const {
  std::vector<Offer> offers;
  ForEachOffer(spec, [&](const Node& node, Offer offer) {
    if (node.is_open())
      offers.push_back(when == When::kNow ? std::move(offer) : WhenIdle(std::move(offer)));
  });
  return offers;
}

Supply Surveyor::SupplyFor(const v1::JobSpec& spec) const {
  Supply supply;
  ForEachOffer(spec, [&](const Node& node, const Offer& offer) {
    const uint32_t slots = RoomOn(spec, WhenIdle(offer));
    (node.lost ? supply.lost_slots : supply.slots) += slots;
    if (!node.lost) ++supply.nodes;
    if (!node.is_open()) return;
    ++supply.open_nodes;
    supply.open_slots += slots;
    supply.free_slots += RoomOn(spec, offer);
  });
  return supply;
}

uint64_t Surveyor::NaturalSizeOf(const v1::JobSpec& spec) const {
  return NaturalSize(spec, OpenOffers(spec, When::kIdle));
}

absl::StatusOr<Laid> Surveyor::Lay(const v1::JobSpec& spec, When when,
                                   const LiveJob* parent) const {
  std::vector<Offer> offers = OpenOffers(spec, when);
  if (parent != nullptr) {
    const auto last =
        std::ranges::find(offers, parent->NodeOf(parent->job().size() - 1), &Offer::name);
    std::rotate(offers.begin(), last, offers.end());
  }
  absl::StatusOr<Plan> plan = Place(spec, offers);
  if (!plan.ok()) return plan.status();

  // The universe is the job's own ranks, and as many more as could be spawned now.
  uint64_t universe = plan->map.size();
  for (const auto& [name, node] : nodes_.all()) universe += node.is_open() ? node.free_slots() : 0;
  Laid laid{.seatings = std::move(plan->seatings)};
  for (const size_t index : plan->offers) {
    const Node& node = nodes_.all().at(offers[index].name);
    universe -= std::min(node.free_slots(), laid.seatings[laid.layout.nodes_size()].slots());
    *laid.layout.add_nodes() = node.record.peer();
  }
  StoreMap(plan->map, laid.layout);
  laid.layout.set_universe_size(
      spec.placement().universe_size() == 0 ? universe : spec.placement().universe_size());
  return laid;
}

}  // namespace muster::controller
