#include "controller/jobs/relations.h"

#include <algorithm>

#include "common/base/hash.h"
#include "common/text.h"

namespace muster::controller {
namespace {

// PMIx's codes.
constexpr int kProcTerminatedWithoutSync = -200;
constexpr int kJobEnd = -145;

// Fewer than a rank remembers, or it would hear some twice.
constexpr size_t kMaxEventsKept = 4096;
constexpr size_t kMaxEventBytesKept = 1 << 20;

void Link(LiveJob& job, JobId other, bool connected) {
  auto& ids = *job.record.mutable_job()->mutable_connected_ids();
  ids.erase(std::remove(ids.begin(), ids.end(), Number(other)), ids.end());
  if (connected) ids.Add(Number(other));
}

wire::Event EndOf(const LiveJob& job, Rank rank, int code, int exit_status) {
  wire::Event event;
  event.set_code(code);
  event.mutable_source()->set_nspace(job.job().nspace());
  event.mutable_source()->set_begin(rank);
  event.set_exit_status(exit_status);
  event.set_id(StableHash(Cat(Number(job.id()), ".", rank)));
  return event;
}

}  // namespace

Relations::Relations(Lifecycle& lifecycle)
    : lifecycle_(lifecycle),
      subscriptions_{lifecycle.accepted.Add(std::bind_front(&Relations::OnAccepted, this)),
                     lifecycle.failed.Add(std::bind_front(&Relations::OnFailed, this)),
                     lifecycle.rank_lost.Add([this](LiveJob& job, const v1::JobResult& loss) {
                       TellOfDeath(job, loss.rank(), loss.exit_status());
                     }),
                     lifecycle.lingers.Add(std::bind_front(&Relations::Detach, this)),
                     lifecycle.concluded.Add(std::bind_front(&Relations::OnConcluded, this)),
                     lifecycle.finished.Add(std::bind_front(&Relations::OnFinished, this))} {}

std::vector<LiveJob*> Relations::ConnectedTo(const LiveJob& job) const {
  std::vector<LiveJob*> others;
  for (const uint64_t id : job.job().connected_ids()) {
    if (LiveJob* other = lifecycle_.Find(JobId{id})) others.push_back(other);
  }
  return others;
}

// A child's record names its parent from the start, and the parent's follows from that.
void Relations::OnAccepted(LiveJob& job) {
  for (LiveJob* other : ConnectedTo(job)) Link(*other, job.id(), /*connected=*/true);
}

void Relations::Set(std::span<LiveJob* const> jobs, bool connected, const Store::Committed& done) {
  const Store::Committed one_done = AfterAll(jobs.size() + 1, done);
  for (LiveJob* job : jobs) {
    const int before = job->job().connected_ids_size();
    for (const LiveJob* other : jobs) {
      if (other != job) Link(*job, other->id(), connected);
    }
    before == job->job().connected_ids_size() ? one_done(absl::OkStatus())
                                              : lifecycle_.Save(*job, one_done);
  }
  one_done(absl::OkStatus());
}

// Each job that a failure ends would otherwise pass it on from within the last one's turn.
void Relations::OnFailed(LiveJob& job) {
  failing_.push_back(&job);
  if (failing_.size() > 1) return;
  for (; !failing_.empty(); failing_.pop_front()) PassOnFailure(*failing_.front());
}

void Relations::PassOnFailure(LiveJob& job) {
  const v1::JobResult& failure = job.job().result();
  // That one is an error to the caller of the spawn.
  if (failure.cause() == v1::JobResult::CAUSE_LAUNCH_FAILED || !job.shares_failure) return;
  v1::JobResult shared = failure;
  if (failure.cause() != v1::JobResult::CAUSE_CONNECTED_JOB_FAILED) {
    shared.set_cause(v1::JobResult::CAUSE_CONNECTED_JOB_FAILED);
    shared.set_message(Cat("in connected job ", Number(job.id()), ", ", failure.message()));
  }
  const RankSet told = job.deaths_told;
  job.deaths_told.Add(RankRange{0, job.job().size()});
  for (LiveJob* other : ConnectedTo(job)) {
    if (other->ending() || other->ordered_to_end) continue;
    if (!other->spec().recoverable()) {
      job.failure_passed_on = true;
      if (job.record.ended_on_request()) other->record.set_ended_on_request(true);
      lifecycle_.End(*other, shared);
      continue;
    }
    for (Rank rank = 0; rank < job.job().size(); ++rank) {
      if (!told.Contains(rank))
        Tell(*other, EndOf(job, rank, kProcTerminatedWithoutSync, failure.exit_status()));
    }
  }
}

void Relations::TellOfDeath(LiveJob& job, Rank rank, int exit_status) {
  if (job.deaths_told.Contains(rank)) return;
  job.deaths_told.Add(rank);
  const wire::Event event = EndOf(job, rank, kProcTerminatedWithoutSync, exit_status);
  Tell(job, event);
  for (LiveJob* other : ConnectedTo(job)) Tell(*other, event);
}

// A job whose ranks are over shares no failure.
void Relations::Detach(LiveJob& job) {
  for (LiveJob* other : ConnectedTo(job)) Link(*other, job.id(), /*connected=*/false);
  job.record.mutable_job()->clear_connected_ids();
}

void Relations::OnConcluded(const LiveJob& job, const v1::Job& outcome) {
  LiveJob* root = job.spawned() ? lifecycle_.Find(job.root()) : nullptr;
  v1::JobResult failure = outcome.result();
  // The caller of a spawn that fails is told, and may go on without it.
  if (root == nullptr || failure.exit_status() == 0 || job.record.ended_on_request() ||
      failure.cause() == v1::JobResult::CAUSE_LAUNCH_FAILED)
    return;
  const v1::JobSpec& spec = root->spec();
  if (spec.report_children_separately() || (spec.recoverable() && !spec.keep_first_failure()))
    return;
  failure.set_cause(v1::JobResult::CAUSE_CONNECTED_JOB_FAILED);
  failure.set_message(Cat("in spawned job ", outcome.id(), ", ", failure.message()));
  lifecycle_.FailLater(*root, failure);
}

void Relations::OnFinished(const LiveJob& job, const v1::Job& outcome) {
  for (LiveJob* other : ConnectedTo(job)) Link(*other, job.id(), /*connected=*/false);
  LiveJob* parent = lifecycle_.Find(JobId{outcome.parent_id()});
  if (parent == nullptr || !job.record.notify_parent()) return;
  wire::Event event = EndOf(job, kWholeJob, kJobEnd, outcome.result().exit_status());
  wire::Members& spawner = *event.add_targets();
  spawner.set_nspace(parent->job().nspace());
  spawner.set_begin(job.record.origin().rank());
  spawner.set_end(spawner.begin() + 1);
  Tell(*parent, event);
}

void Relations::Deliver(const std::string& user, const wire::Event& event) {
  for (const auto& [id, job] : lifecycle_.all()) {
    const std::string& nspace = job->job().nspace();
    const bool named =
        std::any_of(event.targets().begin(), event.targets().end(),
                    [&](const wire::Members& some) { return some.nspace() == nspace; });
    if (job->job().user() == user && (named || event.targets().empty())) Tell(*job, event);
  }
}

void Relations::Tell(LiveJob& job, const wire::Event& event) {
  wire::SessionResponse order;
  order.mutable_event()->set_nspace(job.job().nspace());
  *order.mutable_event()->mutable_event() = event;
  lifecycle_.Broadcast(job, order);
  if (!job.launched) return;
  job.told_bytes += job.told.emplace_back(std::move(order)).ByteSizeLong();
  for (; job.told.size() > kMaxEventsKept || job.told_bytes > kMaxEventBytesKept;
       job.told.pop_front())
    job.told_bytes -= job.told.front().ByteSizeLong();
}

}  // namespace muster::controller
