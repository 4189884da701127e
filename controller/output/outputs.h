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

namespace muster::controller {

class Outputs {
 public:
  struct Options {
    std::string directory;  // Empty keeps only the last MiB or so, in memory, while a job is live.
    uint64_t max_bytes_per_job = 64 << 20;
  };

  Outputs(Scheduler& scheduler, Archive& archive, Lifecycle& lifecycle, Options options);

  // Never null. For a job that is not live it is complete, and has what is on disk.
  std::shared_ptr<JobOutput> Open(JobId id) const;

  // Makes the caller the owner of an attached job, until the result is dropped. If the job is still
  // live then, it is killed.
  absl::StatusOr<Subscription> Claim(JobId id);

  // One line of Muster's own, among a live job's output.
  void Remark(const LiveJob& job, const std::string& text) const;

 private:
  struct Held {
    std::shared_ptr<JobOutput> output;
    size_t live_jobs = 0;
    Subscription claim_deadline;  // Set until an attached job is claimed.
    bool owned = false;           // By an owner who is there or is yet to come.
  };

  void Add(const LiveJob& job);
  void OnFinished(const LiveJob& job, const v1::Job& outcome);

  void Disown(JobId id, std::string_view why);
  void DropIfDone(JobId id);
  std::unique_ptr<OutputLog> OpenLog(JobId id) const;
  std::string DirectoryOf(JobId id) const;

  Scheduler& scheduler_;
  Lifecycle& lifecycle_;
  const Options options_;
  std::vector<Subscription> subscriptions_;
  std::map<JobId, Held> held_;
  ScopedTasks tasks_{scheduler_};
};

}  // namespace muster::controller
