// Jobs from their spawn to their placement: first come, first served.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "controller/jobs/archive.h"
#include "controller/jobs/lifecycle.h"
#include "controller/jobs/planner.h"
#include "controller/jobs/reservations.h"
#include "controller/nodes/node_table.h"

namespace muster::controller {

class Queue {
 public:
  static constexpr size_t kMaxQueuedJobs = 10'000;

  Queue(Scheduler& scheduler, Archive& archive, NodeTable& nodes, Lifecycle& lifecycle,
        Reservations& reservations, const Planner& planner);

  // The one way in, for tools and ranks. `record` has the spec, the user and any parent. Replies
  // with the job's id once it is stored. See Jobs.Spawn for the errors.
  void Spawn(wire::LiveJobRecord record, const std::string& request_id, Reply<JobId> done);

  // Takes back a job that was live when the controller last stopped.
  void Restore(wire::LiveJobRecord record);

  // Has another look at the queue, because the nodes are not as they were.
  void NoteNodesChanged() { ServeSoon(/*nodes_changed=*/true); }

  // Fails the jobs that wait for a host which they have added.
  void NoteHostFailed(const std::string& host, const absl::Status& why);

  // The job as callers see it: if it is queued, with what it lacks.
  v1::Job Describe(const LiveJob& job) const;

 private:
  void SpawnOnce(const std::shared_ptr<wire::LiveJobRecord>& record, Reply<JobId> done);
  void Submit(wire::LiveJobRecord record, const Reply<JobId>& done);

  JobId NewJobId();
  // Returns whether later jobs must wait behind it.
  bool ServeOne(LiveJob& job, size_t ahead);
  void Refuse(LiveJob& job, const std::string& why);
  void Enqueue(LiveJob& job);
  void ServeSoon(bool nodes_changed);
  void Serve();
  // Null if the job has left the queue.
  LiveJob* StillQueued(JobId id) const;
  size_t CountAhead(JobId behind, size_t enough) const;

  Scheduler& scheduler_;
  Archive& archive_;
  Lifecycle& lifecycle_;
  Reservations& reservations_;
  const Planner& planner_;
  std::vector<Subscription> subscriptions_;
  ScopedTasks tasks_{scheduler_};

  // Those that ranks have spawned come first. Ids are in the order of arrival.
  std::set<std::pair<bool, JobId>> queued_;
  bool serve_posted_ = false;
  bool nodes_changed_ = false;

  // By request key: spawns that repeat one which is still in progress, and wait for its outcome.
  std::map<std::string, std::vector<std::function<void()>>> repeats_;
};

}  // namespace muster::controller
