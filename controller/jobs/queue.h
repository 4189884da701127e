// Jobs from their spawn to their placement: first come, first served. Only a job that waits for
// GPUs or for certain hosts is passed, by jobs that leave it the slots that it will need.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "controller/jobs/archive.h"
#include "controller/jobs/lanes.h"
#include "controller/jobs/lifecycle.h"
#include "controller/jobs/planner.h"
#include "controller/jobs/reservations.h"
#include "controller/nodes/node_table.h"

namespace muster::controller {

class Queue {
 public:
  static constexpr size_t kMaxQueuedJobsOfUser = 10'000;

  Queue(Scheduler& scheduler, Archive& archive, NodeTable& nodes, Lifecycle& lifecycle,
        Reservations& reservations, const Planner& planner);

  // The one way in, for tools and ranks. `record` has the spec, the user and any parent. Replies
  // with the job's id once it is stored. See Jobs.Spawn for the errors.
  void Spawn(wire::LiveJobRecord record, const std::string& request_id, Reply<JobId> done);

  // Takes back a job that was live when the controller last stopped.
  void Restore(wire::LiveJobRecord record);

  // Gives a job whose launch has failed its old place again. See Lifecycle::launch_failed.
  void Requeue(LiveJob& job);

  // Has another look at every queued job, because the nodes are not as they were.
  void NoteNodesChanged() {
    nodes_changed_ = true;
    ServeSoon();
  }

  // Fails the jobs that wait for a host which they have added.
  void NoteHostFailed(const std::string& host, const absl::Status& why);

  // The job as callers see it: if it is queued, with what it lacks.
  v1::Job Describe(const LiveJob& job) const;

 private:
  void SpawnOnce(const std::shared_ptr<wire::LiveJobRecord>& record, Reply<JobId> done);
  void Submit(wire::LiveJobRecord record, const Reply<JobId>& done);

  JobId NewJobId();
  // Returns whether it still waits in turn.
  bool ServeOne(LiveJob& job, size_t ahead);
  void Refuse(LiveJob& job, const std::string& why);
  void Enqueue(LiveJob& job, bool in_turn);
  void ExamineSoon(JobId id);
  void ServeSoon();
  void Serve();
  void StartHeads();
  // Adds the nodes on which it has withheld slots to `nodes`.
  void Withhold(const LiveJob& job, std::vector<Node*>& nodes);
  // Null if the job has left the queue, or has yet to be stored.
  LiveJob* Waiting(JobId id) const;

  Scheduler& scheduler_;
  Archive& archive_;
  NodeTable& nodes_;
  Lifecycle& lifecycle_;
  Reservations& reservations_;
  const Planner& planner_;
  std::vector<Subscription> subscriptions_;
  ScopedTasks tasks_{scheduler_};

  Lanes lanes_;
  std::vector<JobId> to_examine_;  // Wherever they are in the queue.
  bool serve_posted_ = false;
  bool nodes_changed_ = false;

  // By request key: spawns that repeat one which is still in progress, and wait for its outcome.
  std::map<std::string, std::vector<std::function<void()>>> repeats_;
};

}  // namespace muster::controller
