#include "controller/jobs/lifecycle.h"

#include <algorithm>

#include "common/base/hash.h"
#include "common/log.h"
#include "controller/jobs/outcome.h"

namespace muster::controller {
namespace {

using Report = wire::JobReport;

constexpr absl::Duration kStoreRetryDelay = absl::Seconds(1);
// Most jobs that are short are spared that commit.
constexpr absl::Duration kSaveRunningDelay = absl::Seconds(1);
constexpr size_t kMaxCasualtiesKept = 16;

}  // namespace

Store::Committed AfterAll(size_t count, Store::Committed done) {
  const auto outcome = std::make_shared<std::pair<size_t, absl::Status>>(count, absl::OkStatus());
  return [outcome, done = std::move(done)](const absl::Status& status) {
    outcome->second.Update(status);
    if (--outcome->first == 0) done(outcome->second);
  };
}

LiveJob* Lifecycle::Find(JobId id) const {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : found->second.get();
}

LiveJob* Lifecycle::Find(const std::string& nspace) const {
  const std::optional<JobId> id = archive_.ParseNamespace(nspace);
  return id ? Find(*id) : nullptr;
}

std::vector<LiveJob*> Lifecycle::LineOf(JobId root) const {
  std::vector<LiveJob*> line;
  if (LiveJob* first = Find(root)) line.push_back(first);
  if (const auto spawned = spawned_.find(root); spawned != spawned_.end()) {
    for (const JobId id : spawned->second) line.push_back(Find(id));
  }
  return line;
}

LiveJob& Lifecycle::Add(wire::LiveJobRecord record) {
  auto owned = std::make_unique<LiveJob>(std::move(record));
  LiveJob& job = *owned;
  jobs_[job.id()] = std::move(owned);
  if (job.spawned()) spawned_[job.root()].insert(job.id());
  open_mpi_ids_.Add(job.open_mpi_ids);
  job.launched = !job.shares().empty();
  TakeSlots(job);
  if (job.launched) ArmTimeout(job);
  return job;
}

std::unique_ptr<LiveJob> Lifecycle::Extract(JobId id) {
  std::unique_ptr<LiveJob> job = std::move(jobs_.extract(id).mapped());
  open_mpi_ids_.Remove(job->open_mpi_ids);
  if (!job->spawned()) return job;
  spawned_.at(job->root()).erase(id);
  if (!spawned_.at(job->root()).empty()) return job;
  spawned_.erase(job->root());
  if (LiveJob* root = Find(job->root()); root != nullptr && root->lingering) Finish(*root);
  return job;
}

void Lifecycle::TakeSlots(const LiveJob& job) {
  for (const wire::Peer& peer : job.record.layout().nodes()) {
    Node& node = nodes_.Ensure(peer);
    const wire::Seating& seating = job.SeatingOn(peer.name());
    node.used_slots += seating.slots();
    if (!seating.seats().empty()) node.seatings[job.id()] = seating;
  }
}

void Lifecycle::Accept(LiveJob& job) {
  if (!std::exchange(job.accepted, true)) accepted.Notify(job);
}

void Lifecycle::Discard(LiveJob& job) {
  job.finishing = true;
  for (const auto& [node, share] : job.shares()) Advance(job, node, Report::PHASE_DELIVERED);
  Extract(job.id());
  room_made.Notify();
}

void Lifecycle::Start(LiveJob& job, Laid laid, Store::Committed stored) {
  job.deadline.reset();
  job.Place(std::move(laid), scheduler_.Now());
  for (const wire::Peer& node : job.record.layout().nodes())
    job.record.add_keepers(StableHash(nodes_.Find(node.name())->record.keeper()));
  TakeSlots(job);
  if (!stored) return Insist(job, [this](LiveJob& placed) { Launch(placed); });
  archive_.SaveLive(job.record,
                    [this, &job, stored = std::move(stored)](const absl::Status& status) {
                      if (status.ok() && !job.ending()) Launch(job);
                      stored(status);
                    });
}

void Lifecycle::Unplace(LiveJob& job) {
  ReleaseEverywhere(job);
  job.deadline.reset();
  job.Unplace();
  // A controller that misses this launches the job there again, which does no harm.
  Save(job, LogFailure);
  job.watchers.Notify(job.job());
}

void Lifecycle::Launch(LiveJob& job) {
  job.launched = true;
  wire::SessionResponse order = job.LaunchOrder();
  for (const auto& [node, share] : job.shares()) SendLaunch(job, node, order);
  log::Debug("job ", Number(job.id()), " is launched on ", Count(job.shares().size(), "node"));
  launched.Notify(job);
  ArmTimeout(job);
  job.watchers.Notify(job.job());
}

void Lifecycle::SendLaunch(const LiveJob& job, const std::string& node,
                           wire::SessionResponse& order) {
  const Node& held = *nodes_.Find(node);
  order.mutable_launch()->set_oversubscribed(held.used_slots > held.cores);
  *order.mutable_launch()->mutable_seating() = job.SeatingOn(node);
  nodes_.Send(node, order);
}

void Lifecycle::ArmTimeout(LiveJob& job) {
  const absl::Duration timeout = FromProto(job.spec().timeout());
  if (timeout == absl::ZeroDuration()) return;
  const absl::Duration left = FromProto(job.job().start_time()) + timeout - scheduler_.Now();
  job.deadline = scheduler_.After(left, [this, &job, timeout] {
    // Its ranks were done in time, and only the reader of their output is slow.
    const auto is_done = [](const LiveJob* each) {
      return each->launched && each->AllReached(Report::PHASE_GONE);
    };
    if (std::ranges::all_of(LineOf(job.id()), is_done)) return;
    hooks_.before_timeout(job, [this, id = job.id(), timeout] {
      EndLine(id,
              MakeResult(v1::JobResult::CAUSE_TIMEOUT, kExitTimeout,
                         Cat("the job ran into its timeout of ", absl::FormatDuration(timeout))),
              SIGTERM);
    });
  });
}

void Lifecycle::End(LiveJob& job, const v1::JobResult& result, int signal) {
  if (job.finishing) return;
  job.record.set_end_signal(signal);
  if (!job.ending()) {
    *job.record.mutable_job()->mutable_result() = result;
    job.record.mutable_job()->set_state(v1::JOB_STATE_ENDING);
    job.watchers.Notify(job.job());
    failed.Notify(job);
    if (job.launched) Insist(job, [](LiveJob& /*stored*/) {});
  }
  if (!job.launched) {
    for (const auto& [node, share] : job.shares()) Advance(job, node, Report::PHASE_DELIVERED);
    Finish(job);
    return room_made.Notify();
  }
  const wire::SessionResponse order = job.EndOrder();
  for (const auto& [node, share] : job.shares()) {
    if (share.phase < Report::PHASE_DELIVERED) nodes_.Send(node, order);
  }
  FinishIfDone(job);
}

void Lifecycle::FailLater(LiveJob& job, const v1::JobResult& failure) {
  if (job.ending() || job.record.has_deferred_failure()) return;
  *job.record.mutable_deferred_failure() = failure;
  Insist(job, [](LiveJob& /*stored*/) {});
}

void Lifecycle::EndLine(JobId root, const v1::JobResult& result, int signal) {
  const std::vector<LiveJob*> line = LineOf(root);
  for (LiveJob* job : line) job->ordered_to_end = true;
  for (LiveJob* job : line) End(*job, result, signal);
}

void Lifecycle::Broadcast(const LiveJob& job, const wire::SessionResponse& order) {
  if (!job.launched) return;
  for (const auto& [node, share] : job.shares()) {
    if (!share.abandoned) nodes_.Send(node, order);
  }
}

void Lifecycle::Save(const LiveJob& job, Store::Committed done) {
  if (job.finishing) return done(absl::OkStatus());
  archive_.SaveLive(job.record, std::move(done));
}

void Lifecycle::Insist(const LiveJob& job, std::function<void(LiveJob&)> then) {
  Save(job, [this, id = job.id(), then = std::move(then)](const absl::Status& status) {
    LiveJob* live = Find(id);
    if (live == nullptr || live->finishing) return;
    if (status.ok()) return then(*live);
    if (IsTooLarge(status)) {
      if (live->ending()) return;
      return End(*live,
                 MakeResult(v1::JobResult::CAUSE_INTERNAL, kExitInternal,
                            Cat("the job's record has grown too large: ", status.message())));
    }
    live->unsaved.push_back(then);
    live->next_try = scheduler_.After(kStoreRetryDelay, [this, live] {
      for (auto& each : std::exchange(live->unsaved, {})) Insist(*live, std::move(each));
    });
  });
}

void Lifecycle::OnReport(const std::string& node, const Report& report) {
  LiveJob* job = Find(report.nspace());
  if (job == nullptr) reported_unknown.Notify(node, report);
  if (job == nullptr || !job->shares().contains(node) || job->shares().at(node).loss_stored) {
    return Release(node, report.nspace());
  }
  if (job->shares().at(node).abandoned) return;
  job->NoteDetails(node, report);
  NoteFailure(*job, node, report);
  if (!report.warning().empty() && std::exchange(job->warning, report.warning()).empty())
    warned.Notify(*job);
  NoteExits(*job, node, report);
  reported.Notify(*job, node, report);
  if (Report::Phase_IsValid(report.phase())) Advance(*job, node, report.phase());
}

void Lifecycle::NoteFailure(LiveJob& job, const std::string& node, const Report& report) {
  if (job.NoteObstacle(node, report)) obstructed.Notify(job, node);
  if (job.ending()) return;
  if (job.setback) {
    if (job.has_started) End(job, *job.setback);
  } else if (report.has_failure()) {
    job.shares_failure = !report.failed_after_finalize();
    End(job, report.failure());
  }
}

void Lifecycle::NoteExits(LiveJob& job, const std::string& node, const Report& report) {
  job.exited.Add(FromBounds(report.exited()));
  if (!report.exited().empty()) ranks_exited.Notify(job);
  // The slot is free before anyone hears of the death, and may want it for a replacement.
  ReturnSlots(job, node, report.casualties_size());
  for (int i = job.NoteCasualties(node, report.casualties_size()); i < report.casualties_size();
       ++i) {
    FreeSeat(job, node, report.casualties(i).rank());
    job.dead.Add(report.casualties(i).rank());
    if (job.first_casualties.size() < kMaxCasualtiesKept)
      job.first_casualties.push_back(report.casualties(i));
    if (++job.casualty_count == job.job().size()) return End(job, job.first_casualties.front());
    if (job.spec().keep_first_failure()) FailLater(job, report.casualties(i));
    rank_lost.Notify(job, report.casualties(i));
  }
}

void Lifecycle::FreeSeat(const LiveJob& job, const std::string& node, Rank rank) {
  std::map<JobId, wire::Seating>& seatings = nodes_.Find(node)->seatings;
  const auto held = seatings.find(job.id());
  if (held == seatings.end() || rank >= job.job().size() || job.NodeOf(rank) != node) return;
  held->second.mutable_seats(static_cast<int>(job.map().LocalIndexOf(rank)))->Clear();
}

void Lifecycle::ReturnSlots(LiveJob& job, const std::string& node, uint32_t ranks) {
  const uint32_t returned = job.ReturnSlots(node, ranks);
  if (returned == 0) return;
  nodes_.Find(node)->used_slots -= returned;
  if (ranks >= job.shares().at(node).ranks) nodes_.Find(node)->seatings.erase(job.id());
  room_made.Notify();
}

void Lifecycle::Advance(LiveJob& job, const std::string& node, Phase phase) {
  job.Advance(node, phase);
  if (job.job().state() == v1::JOB_STATE_STARTING && !job.setback &&
      job.AllReached(Report::PHASE_RUNNING)) {
    job.record.mutable_job()->set_state(v1::JOB_STATE_RUNNING);
    job.save_running = scheduler_.After(kSaveRunningDelay, [this, &job] { Save(job, LogFailure); });
    running.Notify(job);
    job.watchers.Notify(job.job());
  }
  FinishIfDone(job);
  if (phase >= Report::PHASE_GONE) ReturnSlots(job, node, UINT32_MAX);
}

wire::JobDescription Lifecycle::Describe(const std::string& node, const std::string& nspace) {
  wire::JobDescription description;
  description.set_nspace(nspace);
  const std::optional<JobId> id = archive_.ParseNamespace(nspace);
  LiveJob* job = id ? Find(*id) : nullptr;
  description.set_finished(job == nullptr && id && archive_.WasGivenOut(*id));
  if (job != nullptr && job->launched) {
    *description.mutable_outline() = job->Outline();
    job->onlookers.insert(node);
  }
  return description;
}

void Lifecycle::FinishIfDone(LiveJob& job) {
  if (!job.AllReached(Report::PHASE_DELIVERED)) return;
  if (job.setback && !std::exchange(job.setback_announced, true)) launch_failed.Notify(job);
  if (job.setback && !job.ending()) return;
  if (!spawned_.contains(job.id())) return Finish(job);
  if (!std::exchange(job.lingering, true)) lingers.Notify(job);
}

void Lifecycle::Finish(LiveJob& job) {
  if (std::exchange(job.finishing, true)) return;
  const v1::Job outcome = OutcomeOf(job, scheduler_.Now());
  concluded.Notify(job, outcome);
  job.deadline.reset();
  StoreFinished(job.id(), archive_.NextToFinish(), outcome);
}

// Agents keep a job until it is released, so its outcome survives a controller that dies here.
void Lifecycle::StoreFinished(JobId id, uint64_t number, const v1::Job& outcome) {
  archive_.SaveFinished(
      outcome, number, Find(id)->record.request_key(), hooks_.evidence_of(*Find(id)),
      [this, id, number, outcome](const absl::Status& status) {
        if (Find(id) == nullptr) return;
        if (!status.ok()) {
          if (!Find(id)->deadline)
            log::Error("cannot record the end of job ", Number(id), " yet: ", status.message());
          Find(id)->deadline = scheduler_.After(kStoreRetryDelay, [this, id, number, outcome] {
            StoreFinished(id, number, outcome);
          });
          return;
        }
        const std::unique_ptr<LiveJob> job = Extract(id);
        log::Info("job ", Number(id), " finished with status ", outcome.result().exit_status());
        finished.Notify(*job, outcome);
        job->watchers.Notify(outcome);
        ReleaseEverywhere(*job);
      });
}

void Lifecycle::ReleaseEverywhere(const LiveJob& job) {
  for (const auto& [node, share] : job.shares()) Release(node, job.job().nspace());
  for (const std::string& node : job.onlookers) Release(node, job.job().nspace());
}

void Lifecycle::Release(const std::string& node, const std::string& nspace) {
  wire::SessionResponse order;
  order.mutable_release()->set_nspace(nspace);
  nodes_.Send(node, order);
}

}  // namespace muster::controller
