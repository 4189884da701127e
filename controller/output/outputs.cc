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

void Outputs::Add(LiveJob& job) {
  const JobId id = job.id();
  const bool attached = job.spec().attached();
  Held& held = held_[id];
  held.output =
      std::make_shared<JobOutput>(attached ? std::make_unique<MemoryLog>() : OpenLog(id), attached);
  held.owned = attached;
  held.watch = job.watchers.Add([this, id](const v1::Job& state) {
    if (!IsFinished(state)) return;
    held_.at(id).output->Complete();
    DropIfDone(id);
  });
  if (!attached) return;
  held.claim_deadline =
      scheduler_.After(kClaimTimeout, [this, id] { Disown(id, "no caller came for its output"); });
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
  if (LiveJob* job = lifecycle_.Find(id)) {
    lifecycle_.End(*job,
                   MakeResult(v1::JobResult::CAUSE_KILLED, ExitForSignal(SIGKILL),
                              Cat("the job was killed because ", why)),
                   SIGKILL);
  }
  DropIfDone(id);
}

void Outputs::DropIfDone(JobId id) {
  const Held& held = held_.at(id);
  if (held.output->complete() && !held.owned) held_.erase(id);
}

}  // namespace muster::controller
