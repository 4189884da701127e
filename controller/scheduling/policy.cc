#include "controller/scheduling/policy.h"

#include "common/check.h"
#include "common/text.h"
#include "controller/scheduling/host_names.h"

namespace muster::controller {
namespace {

// Each job that is passed costs a placement whenever slots come free.
constexpr int kMaxJobsPassed = 64;

Decision Weigh(const Offers& offers, const Supply& supply, bool behind_others) {
  const Demand demand = DemandOf(offers.request);
  Decision decision{.admission = Admit(demand, supply, behind_others ? 1 : 0)};
  if (decision.admission != Admission::kStart) {
    const bool lists_single_slots =
        decision.admission == Admission::kNever &&
        std::ranges::count(offers.request.placement().hosts(), 1, &v1::Host::slots) > 0;
    decision.obstacle = CannotFit(
        Cat(Shortage(demand, supply, 0),
            lists_single_slots ? "; a host in a list has one slot unless it is written as HOST:N"
                               : ""));
    return decision;
  }

  // There are slots enough, but not always the right ones.
  absl::StatusOr<Allocation> now = offers.Allocate(Offers::When::kNow);
  if (now.ok()) return {.admission = Admission::kStart, .allocation = *std::move(now)};
  const absl::Status when_idle = offers.Allocate(Offers::When::kIdle).status();
  decision.obstacle = CannotFit(Cat((when_idle.ok() ? now.status() : when_idle).message()));
  decision.admission = supply.open_nodes < supply.nodes ? Admission::kWaitAside : Admission::kNever;
  if (when_idle.ok()) decision.admission = Admission::kWaitInTurn;
  return decision;
}

bool WaitsInTurn(const Decision& decision) {
  return decision.admission == Admission::kWaitInTurn && !decision.gives_up;
}

}  // namespace

absl::Status CannotFit(std::string_view why) {
  return absl::FailedPreconditionError(Cat("the job cannot fit: ", why));
}

Decision Policy::Consider(const QueuedJob& job, const ResourceTable& resources, bool behind_others,
                          const SlotsByNode* withheld) const {
  wire::PlacementRequest request = job.request;
  if (absl::Status status = ResolveHosts(request, resources); !status.ok())
    return {.job = job.id, .obstacle = std::move(status), .gives_up = !job.patient};
  const Offers offers{request, resources, defaults_, job.parent, job.first_node, withheld};
  const Supply supply = offers.Total();
  // A rank's spawn may be what the jobs ahead of it are waiting to see finish.
  Decision decision = Weigh(offers, supply, behind_others && !job.urgent());
  // A cluster that reboots keeps its queue.
  const bool fits_with_lost_nodes =
      supply.lost_slots > 0 && SizeOf(request.apps()) <= supply.slots + supply.lost_slots;
  const bool hopeless = decision.admission == Admission::kNever && !fits_with_lost_nodes;
  decision.job = job.id;
  decision.gives_up = !decision.allocation && !job.patient && (hopeless || job.urgent());
  decision.resolved = std::move(request);
  return decision;
}

std::optional<Decision> Policy::NextUrgent(const Queue& queue, const ResourceTable& resources,
                                           Pass& pass) const {
  const std::deque<JobId>& ids = queue.lanes().at(Queue::kUrgent);
  for (auto id = std::ranges::upper_bound(ids, pass.last_urgent); id != ids.end(); ++id) {
    pass.last_urgent = *id;
    if (!queue.at(*id).stored) continue;
    Decision decision = Consider(queue.at(*id), resources, /*behind_others=*/false);
    if (!WaitsInTurn(decision)) return decision;
  }
  return std::nullopt;
}

std::optional<Decision> Policy::Next(const Queue& queue, const ResourceTable& resources,
                                     Pass& pass) const {
  const auto& lanes = queue.lanes();
  if (lanes.contains(Queue::kUrgent)) return NextUrgent(queue, resources, pass);
  if (!pass.heads) {
    pass.heads.emplace();
    for (const auto& [lane, ids] : lanes) pass.heads->insert(ids.front());
  }
  std::set<JobId>& heads = *pass.heads;
  if (pass.last_lane && lanes.contains(*pass.last_lane))
    heads.insert(lanes.at(*pass.last_lane).front());

  while (!heads.empty() && pass.passed <= kMaxJobsPassed) {
    const JobId id = heads.extract(heads.begin()).value();
    if (!queue.contains(id) || !queue.at(id).stored) break;
    const QueuedJob& job = queue.at(id);
    pass.last_lane = Queue::LaneFor(job);
    Decision decision = Consider(job, resources, /*behind_others=*/false, &pass.withheld);
    if (!WaitsInTurn(decision)) return decision;
    if (pass.last_lane == Queue::kGeneral || heads.empty()) break;
    // It keeps the slots that it would have if all nodes were idle. So it starts at the latest when
    // the jobs that run now have ended, whatever passes it.
    const auto kept = Offers{job.request, resources, defaults_}.Allocate(Offers::When::kIdle);
    for (int index = 0; kept.ok() && index < kept->layout.nodes_size(); ++index)
      pass.withheld[kept->layout.nodes(index).name()] += kept->nodes[index].slots();
    ++pass.passed;
  }
  return std::nullopt;
}

absl::StatusOr<Allocation> Policy::Plan(wire::PlacementRequest request,
                                        const ResourceTable& resources) const {
  Decision decision = Consider({.request = std::move(request)}, resources, /*behind_others=*/false);
  if (decision.allocation) return *std::move(decision.allocation);
  if (decision.admission != Admission::kWaitInTurn) return decision.obstacle;
  return Offers{*decision.resolved, resources, defaults_}.Allocate(Offers::When::kIdle);
}

absl::StatusOr<uint64_t> Policy::NaturalSize(wire::PlacementRequest request,
                                             const ResourceTable& resources) const {
  MUSTER_RETURN_IF_ERROR(ResolveHosts(request, resources));
  if (const uint64_t size = Offers{request, resources, defaults_}.NaturalSize(); size > 0)
    return size;
  return CannotFit(Cat("it gives no number of ranks, and no node that takes jobs has a slot",
                       DemandOf(request).each));
}

std::string Policy::Explain(const QueuedJob& job, const ResourceTable& resources,
                            size_t jobs_ahead) const {
  wire::PlacementRequest request = job.request;
  if (const absl::Status status = ResolveHosts(request, resources); !status.ok())
    return Cat(status.message());
  const Offers offers{request, resources, defaults_, job.parent, job.first_node};
  std::string shortage = Shortage(DemandOf(request), offers.Total(), jobs_ahead);
  return shortage.empty() ? Cat(offers.Allocate(Offers::When::kNow).status().message()) : shortage;
}

}  // namespace muster::controller
