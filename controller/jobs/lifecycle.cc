#include "controller/jobs/lifecycle.h"

#include "common/base/hash.h"
#include "common/log.h"

namespace muster::controller {
namespace {

using Report = wire::JobReport;

constexpr absl::Duration kStoreRetryDelay = absl::Seconds(1);
// Most jobs that are short are spared that commit.
constexpr absl::Duration kSaveRunningDelay = absl::Seconds(1);
constexpr size_t kMaxCasualtiesKept = 16;

}  // namespace

LiveJob* Lifecycle::Find(JobId id) const {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : found->second.get();
}

LiveJob* Lifecycle::Find(const std::string& nspace) const {
  const std::optional<JobId> id = archive_.ParseNamespace(nspace);
  return id ? Find(*id) : nullptr;
}

LiveJob& Lifecycle::Add(wire::LiveJobRecord record) {
  auto owned = std::make_unique<LiveJob>(std::move(record));
  LiveJob& job = *owned;
  jobs_[job.id()] = std::move(owned);
  job.launched = !job.shares().empty();
  TakeSlots(job);
  if (job.launched) ArmTimeout(job);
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
  jobs_.erase(job.id());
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
    if (job.AllReached(Report::PHASE_GONE)) return;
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
  job.end_signal = signal;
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
  const wire::SessionResponse order = job.SignalOrder(signal, /*end_job=*/true);
  for (const auto& [node, share] : job.shares()) {
    if (share.phase < Report::PHASE_GONE) nodes_.Send(node, order);
  }
}

void Lifecycle::EndLine(JobId root, const v1::JobResult& result, int signal) {
  std::vector<LiveJob*> line;
  for (auto job = jobs_.lower_bound(root); job != jobs_.end(); ++job) {
    if (job->first == root || job->second->root() == root) line.push_back(job->second.get());
  }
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
    live->unsaved.push_back(then);
    live->next_try = scheduler_.After(kStoreRetryDelay, [this, live] {
      for (auto& each : std::exchange(live->unsaved, {})) Insist(*live, std::move(each));
    });
  });
}

void Lifecycle::OnReport(const std::string& node, const Report& report) {
  LiveJob* job = Find(report.nspace());
  if (job == nullptr || !job->shares().contains(node) || job->shares().at(node).loss_stored) {
    return Release(node, report.nspace());
  }
  if (job->shares().at(node).abandoned) return;
  if (report.has_failure() && !job->ending()) {
    job->shares_failure = !report.failed_after_finalize();
    End(*job, report.failure());
  }
  job->NoteDetails(node, report);
  if (!report.warning().empty() && std::exchange(job->warning, report.warning()).empty())
    warned.Notify(*job);
  NoteExits(*job, node, report);
  if (Report::Phase_IsValid(report.phase())) Advance(*job, node, report.phase());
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
  if (job.job().state() == v1::JOB_STATE_STARTING && job.AllReached(Report::PHASE_RUNNING)) {
    job.record.mutable_job()->set_state(v1::JOB_STATE_RUNNING);
    job.save_running = scheduler_.After(kSaveRunningDelay, [this, &job] { Save(job, LogFailure); });
    running.Notify(job);
    job.watchers.Notify(job.job());
  }
  if (job.AllReached(Report::PHASE_DELIVERED)) Finish(job);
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

void Lifecycle::Finish(LiveJob& job) {
  if (std::exchange(job.finishing, true)) return;
  v1::Job outcome = job.job();
  if (!job.ending()) *outcome.mutable_result() = MakeResult(v1::JobResult::CAUSE_COMPLETED, 0, "");
  outcome.set_state(job.ending() ? v1::JOB_STATE_FAILED : v1::JOB_STATE_SUCCEEDED);
  *outcome.mutable_finish_time() = ToProto(scheduler_.Now());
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
        const std::unique_ptr<LiveJob> job = std::move(jobs_.extract(id).mapped());
        log::Info("job ", Number(id), " finished with status ", outcome.result().exit_status());
        finished.Notify(*job, outcome);
        job->watchers.Notify(outcome);
        for (const auto& [node, share] : job->shares()) Release(node, outcome.nspace());
        for (const std::string& node : job->onlookers) Release(node, outcome.nspace());
      });
}

void Lifecycle::Release(const std::string& node, const std::string& nspace) {
  wire::SessionResponse order;
  order.mutable_release()->set_nspace(nspace);
  nodes_.Send(node, order);
}

}  // namespace muster::controller
