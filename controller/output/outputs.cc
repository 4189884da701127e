#include "controller/output/outputs.h"

#include <csignal>

#include "common/text.h"

namespace muster::controller {
namespace {

constexpr absl::Duration kClaimTimeout = absl::Seconds(30);
// For an owner that has lost an earlier controller, and may be suspended or cut off for a while.
constexpr absl::Duration kReturnTimeout = absl::Minutes(5);

// Longer than `run` gives its own reader, so this is for a `run` that is itself stopped.
constexpr absl::Duration kStalledOwnerLimit = absl::Seconds(10);

// Other programs fill the disk too.
constexpr absl::Duration kRoomCheckInterval = absl::Seconds(1);

}  // namespace

Outputs::Outputs(Scheduler& scheduler, Store& store, Archive& archive, Lifecycle& lifecycle,
                 const Options& options)
    : scheduler_(scheduler),
      archive_(archive),
      lifecycle_(lifecycle),
      options_(options),
      shelf_(Shelf::Make(store, options)),
      subscriptions_{lifecycle.accepted.Add([this](LiveJob& job) { Add(job); }),
                     lifecycle.finished.Add(std::bind_front(&Outputs::OnFinished, this)),
                     lifecycle.failed.Add([this](const LiveJob& job) {
                       if (!job.accepted) return;
                       if (job.ordered_to_end) Find(job.root())->StopInsisting();
                       WatchForStall(job.root());
                     }),
                     lifecycle.rank_lost.Add([this](const LiveJob& job, const v1::JobResult& loss) {
                       Remark(job, Cat(loss.message(), "; the job goes on without it"));
                     }),
                     lifecycle.warned.Add([this](const LiveJob& job) { Remark(job, job.warning); }),
                     archive.dropped.Add([this](JobId id) { OnRecordDropped(id); })} {
  // Nodes forget a job once its end is stored, and with it the remark on where its output is.
  archive.set_before_finish([this](const v1::Job& job, std::function<void()> go_on) {
    const std::shared_ptr<JobOutput> output = Find(RootOf(job));
    output ? output->WhenWritten(std::move(go_on)) : go_on();
  });
}

void Outputs::Load(const Store::Committed& done) {
  shelf_->Load([this, done](const absl::Status& status) {
    if (!shelf_->sizes().empty()) archive_.NoteUsed(shelf_->sizes().rbegin()->first);
    done(status);
  });
}

void Outputs::Restore() {
  for (const auto& [id, bytes] : shelf_->sizes()) {
    if (!held_.contains(id)) budget_.NoteFinished(id, archive_.UserOf(id));
  }
  if (!options_.directory.empty()) KeepRoom();
}

void Outputs::KeepRoom() {
  budget_.MakeRoom(0, std::nullopt);
  next_room_check_ = scheduler_.After(kRoomCheckInterval, [this] { KeepRoom(); });
}

bool Outputs::Admit(JobId root, int64_t bytes, bool can_spill) {
  const Held& held = held_.at(root);
  if (held.attached || (options_.directory.empty() && !options_.in_store)) return true;
  if (can_spill && !options_.keep_newest)
    return held.output->taken() < options_.max_bytes_per_job && budget_.MakeRoom(bytes, held.user);
  if (!budget_.MakeRoom(bytes, held.user)) held.output->KeepOnlyNewest(options_.max_bytes_per_job);
  return true;
}

void Outputs::Remove(const v1::Job& job, const Store::Committed& done) {
  const JobId id{job.id()};
  if (const auto held = held_.find(id); held != held_.end() && held->second.live_jobs > 0) {
    return done(absl::FailedPreconditionError(
        Cat("job ", job.id(), " has spawned jobs that have not finished")));
  }
  archive_.Remove(id, [this, id, done](const absl::Status& status) {
    if (!absl::IsResourceExhausted(status) || held_.contains(id) || options_.in_store)
      return done(status);
    OnRecordDropped(id);  // That makes room for the commit.
    archive_.Remove(id, done);
  });
}

void Outputs::OnRecordDropped(JobId id) {
  if (const auto held = held_.find(id); held != held_.end()) {
    held->second.forgotten = true;  // The jobs that it has spawned still write there.
    return;
  }
  budget_.Forget(id);
  shelf_->Drop(id);
}

void Outputs::Add(const LiveJob& job) {
  const JobId root = job.root();
  Held& held = held_[root];
  if (held.live_jobs++ > 0 || held.output) return;
  held.owned = held.attached = job.spec().attached();
  held.output = std::make_shared<JobOutput>(
      scheduler_, held.attached ? std::make_unique<MemoryLog>() : shelf_->Open(root),
      held.attached ? memory_log_id_ : 0, held.attached);
  held.user = job.job().user();
  if (options_.keep_newest) held.output->KeepOnlyNewest(options_.max_bytes_per_job);
  budget_.NoteLive(root, held.user);
  held.on_change = held.output->changed.Add([this, root, &held] {
    if (held.output->complete()) tasks_.Post([this, root] { DropIfDone(root); });
  });
  if (job.restored || job.spawned()) held.output->Resume();
  if (held.attached)
    AwaitOwner(root, job.restored ? kReturnTimeout : kClaimTimeout,
               "no caller came for its output");
}

void Outputs::OnFinished(const LiveJob& job, const v1::Job& outcome) {
  if (!job.accepted) return;
  // The caller of a spawn that failed has been told, and so has one whose job failed with it.
  const v1::JobResult::Cause cause = outcome.result().cause();
  if (job.spawned() && job.ending() && !job.ordered_to_end &&
      cause != v1::JobResult::CAUSE_LAUNCH_FAILED &&
      cause != v1::JobResult::CAUSE_CONNECTED_JOB_FAILED && !job.failure_passed_on) {
    Remark(job, Cat("spawned job ", outcome.id(), " failed: ", outcome.result().message()));
  }
  Held& held = held_.at(job.root());
  for (const auto& [node, share] : job.shares()) held.output->Forget(SourceOf(job, node));
  if (--held.live_jobs == 0) held.output->Complete();
}

void Outputs::Remark(const LiveJob& job, const std::string& text) const {
  if (const std::shared_ptr<JobOutput> output = Find(job.root()))
    output->AppendRemark(Cat("muster: ", Printable(text), "\n"));
}

std::shared_ptr<JobOutput> Outputs::Find(JobId root) const {
  const auto found = held_.find(root);
  return found == held_.end() ? nullptr : found->second.output;
}

void Outputs::Open(JobId root, const Reply<std::shared_ptr<JobOutput>>& done) const {
  if (std::shared_ptr<JobOutput> live = Find(root)) return done(std::move(live));
  std::unique_ptr<OutputLog> owned = shelf_->Open(root);
  OutputLog& log = *owned;
  const auto output = std::make_shared<JobOutput>(scheduler_, std::move(owned), /*log_id=*/0,
                                                  /*awaits_owner=*/false);
  output->Complete();
  log.Load([output, done](const absl::Status& status) {
    return status.ok() ? done(output) : done(status);
  });
}

absl::StatusOr<Subscription> Outputs::Claim(JobId root, absl::Duration grace) {
  const auto found = held_.find(root);
  if (found != held_.end() && !found->second.attached)
    return absl::FailedPreconditionError(Cat("job ", Number(root), " is not attached"));
  if (found == held_.end() || !found->second.owned) return Subscription();  // It is too late.
  found->second.claim_deadline.reset();
  const auto on_gone = [this, root, grace, claim = ++found->second.claims] {
    const auto held = held_.find(root);
    if (held == held_.end() || held->second.claims != claim) return;
    AwaitOwner(root, held->second.output->complete() ? absl::ZeroDuration() : grace,
               "the command that ran it has gone");
  };
  return Subscription(nullptr,
                      [on_gone, tasks = tasks_.poster()](void* /*none*/) { tasks.Post(on_gone); });
}

void Outputs::AwaitOwner(JobId root, absl::Duration limit, const char* otherwise) {
  Held& held = held_.at(root);
  held.claim_deadline = scheduler_.After(limit, [this, root, &held, otherwise] {
    held.owned = false;
    held.output->NoteOwnerGone();
    lifecycle_.EndLine(root,
                       MakeResult(v1::JobResult::CAUSE_KILLED, ExitForSignal(SIGKILL),
                                  Cat("the job was killed because ", otherwise)),
                       SIGKILL);
    DropIfDone(root);
  });
}

// An owner that takes nothing must not keep a job from ending that someone has ended.
void Outputs::WatchForStall(JobId root) {
  Held& held = held_.at(root);
  if (!held.attached) return;
  const uint64_t before = held.output->settled();
  const bool was_behind = before < held.output->log().end();
  held.stall_check = scheduler_.After(kStalledOwnerLimit, [=, this, &held] {
    const bool ended = std::ranges::any_of(lifecycle_.all(), [&](const auto& live) {
      return live.second->root() == root && live.second->ordered_to_end;
    });
    if (ended && was_behind && held.output->settled() == before)
      return held.output->NoteOwnerGone();
    WatchForStall(root);
  });
}

void Outputs::DropIfDone(JobId root) {
  const auto held = held_.find(root);
  if (held == held_.end() || held->second.live_jobs > 0 || !held->second.output->complete() ||
      held->second.owned)
    return;
  budget_.NoteFinished(root, held->second.user);
  const bool forgotten = held->second.forgotten;
  held_.erase(held);
  if (forgotten) OnRecordDropped(root);
}

}  // namespace muster::controller
