#include "controller/output/outputs.h"

#include <csignal>
#include <filesystem>

#include "common/text.h"

namespace muster::controller {
namespace {

constexpr absl::Duration kClaimTimeout = absl::Seconds(30);

}  // namespace

Outputs::Outputs(Scheduler& scheduler, Archive& archive, Lifecycle& lifecycle, Options options)
    : scheduler_(scheduler), lifecycle_(lifecycle), options_(std::move(options)) {
  subscriptions_.push_back(lifecycle.accepted.Add([this](LiveJob& job) { Add(job); }));
  subscriptions_.push_back(lifecycle.finished.Add(std::bind_front(&Outputs::OnFinished, this)));
  subscriptions_.push_back(
      lifecycle.rank_lost.Add([this](const LiveJob& job, const v1::JobResult& loss) {
        Remark(job, Cat(loss.message(), "; the job goes on without it"));
      }));
  subscriptions_.push_back(
      lifecycle.warned.Add([this](const LiveJob& job) { Remark(job, job.warning); }));
  if (options_.directory.empty()) return;
  subscriptions_.push_back(archive.dropped.Add([this](JobId id) {
    std::error_code ignored;
    std::filesystem::remove_all(DirectoryOf(id), ignored);
  }));
}

std::string Outputs::DirectoryOf(JobId id) const {
  return Cat(options_.directory, "/", Number(id));
}

std::unique_ptr<OutputLog> Outputs::OpenLog(JobId id) const {
  if (options_.directory.empty()) return std::make_unique<MemoryLog>();
  return std::make_unique<DiskLog>(DirectoryOf(id), options_.max_bytes_per_job);
}

void Outputs::Add(const LiveJob& job) {
  const JobId root = job.root();
  Held& held = held_[root];
  if (held.live_jobs++ > 0 || held.output) return;
  const bool attached = job.spec().attached();
  held.output = std::make_shared<JobOutput>(
      attached ? std::make_unique<MemoryLog>() : OpenLog(root), attached);
  held.owned = attached;
  if (!attached) return;
  held.claim_deadline = scheduler_.After(
      kClaimTimeout, [this, root] { Disown(root, "no caller came for its output"); });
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
  for (const auto& [node, share] : job.shares())
    held.output->Forget(JobOutput::SourceOf(job.id(), node));
  if (--held.live_jobs > 0) return;
  held.output->Complete();
  DropIfDone(job.root());
}

void Outputs::Remark(const LiveJob& job, const std::string& text) const {
  Open(job.root())->AppendRemark(Cat("muster: ", Printable(text), "\n"));
}

std::shared_ptr<JobOutput> Outputs::Open(JobId id) const {
  if (const auto found = held_.find(id); found != held_.end()) return found->second.output;
  auto output = std::make_shared<JobOutput>(OpenLog(id), /*awaits_owner=*/false);
  output->Complete();
  return output;
}

absl::StatusOr<Subscription> Outputs::Claim(JobId id) {
  const auto found = held_.find(id);
  if (found == held_.end() || !found->second.claim_deadline) {
    return absl::FailedPreconditionError(
        Cat("job ", Number(id), " is not an attached job that waits for its owner"));
  }
  found->second.claim_deadline.reset();
  return Subscription(nullptr, [this, id, tasks = tasks_.poster()](void* /*none*/) {
    tasks.Post([this, id] { Disown(id, "the command that ran it has gone"); });
  });
}

void Outputs::Disown(JobId id, std::string_view why) {
  Held& held = held_.at(id);
  held.owned = false;
  held.claim_deadline.reset();
  held.output->NoteOwnerGone();
  lifecycle_.EndLine(id,
                     MakeResult(v1::JobResult::CAUSE_KILLED, ExitForSignal(SIGKILL),
                                Cat("the job was killed because ", why)),
                     SIGKILL);
  DropIfDone(id);
}

void Outputs::DropIfDone(JobId id) {
  const Held& held = held_.at(id);
  if (held.output->complete() && !held.owned) held_.erase(id);
}

}  // namespace muster::controller
