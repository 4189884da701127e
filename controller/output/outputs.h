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
#include "controller/output/output_budget.h"
#include "controller/output/shelf.h"

namespace muster::controller {

inline JobOutput::Source SourceOf(const LiveJob& job, const std::string& node) {
  return {job.spawned() ? Number(job.id()) : 0, Number(job.shares().at(node).node)};
}

inline JobId RootOf(const v1::Job& job) {
  return JobId{job.root_id() != 0 ? job.root_id() : job.id()};
}

class Outputs {
 public:
  using Options = Shelf::Options;

  Outputs(Scheduler& scheduler, Store& store, Archive& archive, Lifecycle& lifecycle,
          const Options& options);

  // The one comes before the archive is loaded, and the other after its live jobs are restored.
  void Load(const Store::Committed& done);
  void Restore();

  // Null once the job and all that it has spawned have finished, and its owner has gone.
  std::shared_ptr<JobOutput> Find(JobId root) const;
  // That, or else what is kept.
  void Open(JobId root, const Reply<std::shared_ptr<JobOutput>>& done) const;

  // Whether to take that many more bytes of a live job's output from a node. The answer is always
  // yes for one that cannot keep them in files instead.
  bool Admit(JobId root, int64_t bytes, bool can_spill);

  // Forgets a finished job and its output.
  void Remove(const v1::Job& job, const Store::Committed& done);

  // Makes the caller the owner of an attached job, until the result is dropped. The job is killed
  // `grace` after that, unless it has been claimed again.
  absl::StatusOr<Subscription> Claim(JobId root, absl::Duration grace);

  // One line of Muster's own, among a live job's output.
  void Remark(const LiveJob& job, const std::string& text) const;

 private:
  struct Held {
    std::shared_ptr<JobOutput> output;
    Subscription on_change;
    std::string user;
    size_t live_jobs = 0;
    bool forgotten = false;  // The first job's record has been dropped.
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
  void OnRecordDropped(JobId id);
  void KeepRoom();

  Scheduler& scheduler_;
  Archive& archive_;
  Lifecycle& lifecycle_;
  const Options options_;
  const std::unique_ptr<Shelf> shelf_;
  OutputBudget budget_{*shelf_};
  Subscription next_room_check_;
  const uint64_t memory_log_id_ = absl::ToUnixNanos(scheduler_.Now());
  std::vector<Subscription> subscriptions_;
  std::map<JobId, Held> held_;
  ScopedTasks tasks_{scheduler_};
};

}  // namespace muster::controller
