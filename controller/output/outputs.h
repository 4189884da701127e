// The output of every job, and the tie between an attached job and the stream of its owner. A job
// and all that it spawns have one output, under the id of the first.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "controller/jobs/archive.h"
#include "controller/jobs/lifecycle.h"
#include "controller/output/job_output.h"
#include "controller/output/shelf.h"

namespace muster::controller {

inline JobOutput::Source SourceOf(const LiveJob& job, const std::string& node) {
  return {job.spawned() ? Number(job.id()) : 0, Number(job.shares().at(node).node)};
}

class Outputs {
 public:
  using Options = Shelf::Options;

  Outputs(Scheduler& scheduler, Store& store, Archive& archive, Lifecycle& lifecycle,
          const Options& options);

  // Before any job is accepted.
  void Load(const Store::Committed& done) { shelf_->Load(done); }

  // Null once the job and all that it has spawned have finished, and its owner has gone.
  std::shared_ptr<JobOutput> Find(JobId root) const;
  // That, or else what is kept.
  void Open(JobId root, const Reply<std::shared_ptr<JobOutput>>& done) const;

  // Makes the caller the owner of an attached job, until the result is dropped. The job is killed
  // `grace` after that, unless it has been claimed again.
  absl::StatusOr<Subscription> Claim(JobId root, absl::Duration grace);

  // One line of Muster's own, among a live job's output.
  void Remark(const LiveJob& job, const std::string& text) const;

 private:
  struct Held {
    std::shared_ptr<JobOutput> output;
    Subscription on_change;
    size_t live_jobs = 0;
    bool attached = false;
    bool owned = false;  // By an owner who is there or is yet to come.
    uint64_t claims = 0;
    Subscription claim_deadline;
    Subscription stall_check;
  };

  void Add(const LiveJob& job);
  void OnFinished(const LiveJob& job, const v1::Job& outcome);
  void AwaitOwner(JobId root, absl::Duration limit, const char* otherwise);
  void WatchForStall(JobId root);
  void DropIfDone(JobId root);

  Scheduler& scheduler_;
  Lifecycle& lifecycle_;
  const std::unique_ptr<Shelf> shelf_;
  const uint64_t memory_log_id_ = absl::ToUnixNanos(scheduler_.Now());
  std::vector<Subscription> subscriptions_;
  std::map<JobId, Held> held_;
  ScopedTasks tasks_{scheduler_};
};

}  // namespace muster::controller
