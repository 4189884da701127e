#include "controller/scheduling/fit.h"

#include <absl/strings/strip.h>

#include <set>

#include "common/check.h"
#include "common/text.h"
#include "controller/scheduling/host_names.h"

namespace muster::controller {
namespace {

constexpr const char* kCannotFit = "the job cannot fit: ";

std::string HintFor(const Offers& offers) {
  if (offers.image != nullptr)
    return "; a job stays on the nodes of one image unless it has --mix-images";
  if (std::ranges::count(offers.request.placement().hosts(), 1, &v1::Host::slots) > 0)
    return "; a host in a list has one slot unless it is written as HOST:N";
  return "";
}

Decision Weigh(const Offers& offers, const Supply& supply, bool behind_others) {
  const Demand demand = DemandOf(offers.request);
  Decision decision{.admission = Admit(demand, supply, behind_others ? 1 : 0)};
  if (decision.admission != Admission::kStart) {
    decision.obstacle =
        CannotFit(Cat(Shortage(demand, supply, 0),
                      decision.admission == Admission::kNever ? HintFor(offers) : ""));
    return decision;
  }

  // There are slots enough, but not always the right ones.
  absl::StatusOr<Assignment> now = behind_others ? absl::UnavailableError("it is behind other jobs")
                                                 : offers.Allocate(Offers::When::kNow);
  if (now.ok()) return {.admission = Admission::kStart, .assignment = *std::move(now)};
  const absl::Status when_idle = offers.Allocate(Offers::When::kIdle).status();
  decision.obstacle = CannotFit(Cat((when_idle.ok() ? now.status() : when_idle).message()));
  decision.admission = supply.open_nodes < supply.nodes ? Admission::kWaitAside : Admission::kNever;
  if (when_idle.ok()) decision.admission = Admission::kWaitInTurn;
  decision.has_room = supply.free_slots >= demand.ranks;
  return decision;
}

// A cluster that reboots keeps its queue.
bool IsHopeless(const Offers& offers, const Supply& supply, const Decision& decision) {
  return decision.admission == Admission::kNever &&
         (supply.lost_slots == 0 ||
          SizeOf(offers.request.apps()) > supply.slots + supply.lost_slots);
}

// A pool has several images only while it is being upgraded.
bool MayFitAfterUpgrade(const Offers& offers) {
  std::map<std::string, std::set<std::string>> images_of_pool;
  for (const auto& [name, node] : offers.resources.all())
    images_of_pool[node.facts->LabelOf(kPoolLabel)].insert(node.facts->LabelOf(kImageLabel));
  return std::ranges::any_of(images_of_pool, [&](const auto& entry) {
    const auto& [pool, images] = entry;
    if (pool.empty() || images.size() == 1) return false;
    wire::PlacementRequest request = offers.request;
    auto& labels = *request.mutable_placement()->mutable_required_labels();
    if (labels.insert({kPoolLabel, pool}).first->second != pool) return false;
    const Offers whole{offers.job, request, offers.resources, offers.defaults};
    const Supply supply = whole.Total();
    return !IsHopeless(whole, supply, Weigh(whole, supply, /*behind_others=*/true));
  });
}

}  // namespace

absl::Status CannotFit(std::string_view why) {
  return absl::FailedPreconditionError(Cat(kCannotFit, why));
}

std::string ReasonOf(const absl::Status& obstacle) {
  return Cat(absl::StripPrefix(obstacle.message(), kCannotFit));
}

Fit::Fit(const QueuedJob& job, const ResourceTable& resources, const PlacementDefaults& defaults,
         Forecast* forecast)
    : request_(job.request), resolution_(ResolveHosts(request_, resources)) {
  const v1::Placement& placement = request_.placement();
  if (resources.images().size() <= 1 || placement.mix_images() || NamesItsHosts(request_) ||
      placement.required_labels().contains(kImageLabel)) {
    choices_.push_back({job, request_, resources, defaults, nullptr, forecast});
    return;
  }
  // A spawned job has the image of its parent.
  const auto parents = resources.all().find(job.first_node);
  for (const auto& [image, nodes] : resources.images()) {
    if (parents == resources.all().end() || parents->second.facts->LabelOf(kImageLabel) == image)
      choices_.push_back({job, request_, resources, defaults, &image, forecast});
  }
}

std::pair<Offers, Supply> Fit::BestOffers() const {
  std::vector<Supply> supplies;
  supplies.reserve(choices_.size());
  for (const Offers& offers : choices_) supplies.push_back(offers.Total());
  const auto best = std::ranges::max_element(supplies, {}, [](const Supply& supply) {
    return std::pair(supply.open_slots, supply.slots);
  });
  return {choices_[best - supplies.begin()], *best};
}

Decision Fit::Decide(bool behind_others) const {
  const JobId id = choices_.front().job.id;
  if (!resolution_.ok()) return {.job = id, .obstacle = resolution_, .hopeless = true};
  std::optional<Decision> best;
  uint64_t most_slots = 0;
  for (const Offers& offers : choices_) {
    // Most jobs are like this, and need no look at the nodes beyond those that they get.
    if (!behind_others && FillsInOrder(request_) && !request_.oversubscribe()) {
      if (absl::StatusOr<Assignment> now = offers.Allocate(Offers::When::kNow); now.ok())
        return {id, Admission::kStart, *std::move(now), absl::OkStatus(), request_};
    }
    const Supply supply = offers.Total();
    Decision decision = Weigh(offers, supply, behind_others);
    decision.hopeless = IsHopeless(offers, supply, decision);
    if (!best || std::tuple(decision.admission, decision.hopeless, most_slots) <
                     std::tuple(best->admission, best->hopeless, supply.slots))
      std::tie(best, most_slots) = std::pair(std::move(decision), supply.slots);
    if (best->assignment) break;
  }
  if (best->hopeless && choices_.size() > 1) best->hopeless = !MayFitAfterUpgrade(choices_.front());
  best->job = id;
  best->resolved = request_;
  return *std::move(best);
}

absl::StatusOr<Assignment> Fit::Plan() const {
  Decision decision = Decide(/*behind_others=*/false);
  if (decision.assignment) return *std::move(decision.assignment);
  if (decision.admission != Admission::kWaitInTurn) return decision.obstacle;
  return BestOffers().first.Allocate(Offers::When::kIdle);
}

absl::StatusOr<uint64_t> Fit::NaturalSize() const {
  MUSTER_RETURN_IF_ERROR(resolution_);
  uint64_t size = 0;
  for (const Offers& offers : choices_) size = std::max(size, offers.NaturalSize());
  if (size > 0) return size;
  const Demand demand = DemandOf(request_);
  return CannotFit(Cat("it gives no number of ranks, and no node that takes jobs has a slot",
                       demand.each,
                       demand.labels.empty() ? "" : Cat(" and the labels ", demand.labels)));
}

std::vector<Need> Fit::Needs() const {
  std::vector<Need> needs;
  for (const Offers& offers : choices_) {
    if (!resolution_.ok()) break;
    Need need = offers.NeedOfJob();
    int64_t room = 0;
    for (const Need::OnNode& node : need.nodes) room += node.most;
    if (room >= need.ranks || request_.oversubscribe()) needs.push_back(std::move(need));
  }
  return needs;
}

std::string Fit::Explain(size_t jobs_ahead) const {
  if (!resolution_.ok()) return Cat(resolution_.message());
  const auto [offers, supply] = BestOffers();
  Demand demand = DemandOf(request_);
  demand.oversubscribe = demand.oversubscribe && demand.ranks > supply.open_slots;
  std::string shortage = Shortage(demand, supply, jobs_ahead);
  if (!shortage.empty()) return shortage;
  const absl::Status now = offers.Allocate(Offers::When::kNow).status();
  if (!demand.oversubscribe) return Cat(now.message());
  if (offers.job.has_running_tasks) return "only one task at a time may oversubscribe";
  return Cat("it oversubscribes, and needs nodes that no other user has or waits for",
             now.ok() ? "" : Cat(": ", now.message()));
}

}  // namespace muster::controller
