#include "controller/jobs/planner.h"

#include "common/check.h"
#include "common/text.h"
#include "controller/jobs/host_names.h"
#include "controller/jobs/validation.h"

namespace muster::controller {
namespace {

// For ssh to connect, and an agent to start.
constexpr absl::Duration kAddedHostPatience = absl::Seconds(30);

absl::Status CannotFit(std::string_view why) {
  return absl::FailedPreconditionError(Cat("the job cannot fit: ", why));
}

}  // namespace

absl::Status Planner::SeatBeside(v1::JobSpec& spec, const std::string& user) const {
  const v1::Placement::Beside beside = spec.placement().beside();
  const LiveJob* target = lifecycle_.Find(JobId{beside.job_id()});
  if (target == nullptr || !target->launched || target->job().user() != user) {
    return absl::FailedPreconditionError(Cat("job ", beside.job_id(), " is not running"));
  }
  spec.set_oversubscribe(true);
  spec.mutable_placement()->clear_hosts();
  spec.mutable_placement()->set_map_by(v1::Placement::MAP_BY_SEQUENCE);
  for (v1::App& app : *spec.mutable_apps()) {
    app.clear_hosts();
    for (const wire::Peer& node : target->record.layout().nodes()) {
      const uint64_t ranks = uint64_t{std::max(app.count(), 1U)} *
                             (beside.each_rank() ? target->shares().at(node.name()).ranks : 1);
      if (ranks > kMaxRanksPerNode)
        return CannotFit(Cat("a node runs at most ", kMaxRanksPerNode, " ranks"));
      for (uint64_t rank = 0; rank < ranks; ++rank) app.add_hosts()->set_name(node.name());
    }
    app.set_count(app.hosts_size());
  }
  return absl::OkStatus();
}

absl::Status Planner::Settle(v1::JobSpec& spec, const std::string& user) const {
  if (spec.placement().has_beside()) {
    MUSTER_RETURN_IF_ERROR(SeatBeside(spec, user));
    return Validate(spec, /*request_id=*/"");
  }
  NodeFinder finder(nodes_);
  for (const v1::App& app : spec.apps()) {
    for (const v1::Host& host : app.added_hosts()) {
      if (!start_agent_ || !absl::IsFailedPrecondition(finder.NodeNamed(host.name()).status()))
        continue;
      // Not UNAVAILABLE, at which a caller would try again.
      if (const absl::Status status = start_agent_(host); !status.ok())
        return absl::FailedPreconditionError(status.message());
      *spec.mutable_wait_for_nodes() =
          ToProto(std::max(FromProto(spec.wait_for_nodes()), kAddedHostPatience));
    }
  }
  if (spec.apps(0).count() > 0) return absl::OkStatus();
  MUSTER_RETURN_IF_ERROR(ResolveHosts(spec, nodes_));
  const uint64_t size = surveyor_.NaturalSizeOf(spec);
  if (size == 0)
    return CannotFit(Cat("it gives no number of ranks, and no node that takes jobs has a slot",
                         DemandOf(spec).each));
  spec.mutable_apps(0)->set_count(std::min<uint64_t>(size, UINT32_MAX));
  return Validate(spec, /*request_id=*/"");
}

Outlook Planner::Consider(v1::JobSpec& spec, const LiveJob* parent, size_t jobs_ahead) const {
  if (absl::Status status = ResolveHosts(spec, nodes_); !status.ok())
    return {.obstacle = std::move(status)};
  const Demand demand = DemandOf(spec);
  const Supply supply = surveyor_.SupplyFor(spec);
  Outlook outlook{.admission = Admit(demand, supply, jobs_ahead),
                  .obstacle = CannotFit(Shortage(demand, supply, 0)),
                  .fits_with_lost_nodes =
                      supply.lost_slots > 0 && demand.ranks <= supply.slots + supply.lost_slots};
  if (outlook.admission == Admission::kNever &&
      std::ranges::count(spec.placement().hosts(), 1, &v1::Host::slots) > 0) {
    outlook.obstacle = absl::FailedPreconditionError(
        Cat(outlook.obstacle.message(),
            "; a host in a list has one slot unless it is written as HOST:N"));
  }
  if (outlook.admission != Admission::kStart) return outlook;

  // There are slots enough, but not always the right ones.
  absl::StatusOr<Laid> laid = surveyor_.Lay(spec, Surveyor::When::kNow, parent);
  if (laid.ok()) return {Admission::kStart, *std::move(laid)};
  const absl::Status on_idle_nodes = surveyor_.Lay(spec, Surveyor::When::kIdle, parent).status();
  outlook.obstacle = CannotFit(Cat((on_idle_nodes.ok() ? laid.status() : on_idle_nodes).message()));
  outlook.admission = supply.open_nodes < supply.nodes ? Admission::kWaitAside : Admission::kNever;
  if (on_idle_nodes.ok()) outlook.admission = Admission::kWaitInTurn;
  return outlook;
}

absl::StatusOr<Laid> Planner::Rehearse(v1::JobSpec& spec, const std::string& user) const {
  MUSTER_RETURN_IF_ERROR(Settle(spec, user));
  Outlook outlook = Consider(spec, /*parent=*/nullptr, /*jobs_ahead=*/0);
  if (outlook.laid) return *std::move(outlook.laid);
  if (outlook.admission != Admission::kWaitInTurn) return outlook.obstacle;
  return LayOnIdleNodes(spec);
}

std::string Planner::Lack(const v1::JobSpec& spec, size_t jobs_ahead) const {
  v1::JobSpec resolved = spec;
  if (const absl::Status status = ResolveHosts(resolved, nodes_); !status.ok())
    return Cat(status.message());
  std::string shortage = Shortage(DemandOf(resolved), surveyor_.SupplyFor(resolved), jobs_ahead);
  return shortage.empty()
             ? Cat(surveyor_.Lay(resolved, Surveyor::When::kNow, nullptr).status().message())
             : shortage;
}

}  // namespace muster::controller
