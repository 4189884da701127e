// Jobs from their submission to their placement. It keeps the queue, asks the policy whenever
// something has changed, and acts on the answers.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "controller/job/job_table.h"
#include "controller/scheduling/policy.h"

namespace muster::controller {

class Scheduler {
 public:
  struct Options {
    PlacementDefaults policy;
    // Starts an agent on a host that a job adds. Null if this controller has no means to.
    std::function<absl::Status(const v1::Host&)> start_agent;
  };

  Scheduler(Executor& executor, NodeTable& nodes, JobTable& jobs, Options options);

  // `record` has the user, and any parent. Replies with the job's id once it is stored. The spec
  // must be valid.
  void Submit(wire::JobRecord record, v1::JobSpec spec, const Reply<JobId>& done);

  // Where the job would run: now, or else on idle nodes.
  absl::StatusOr<Allocation> Plan(const v1::JobSpec& spec, const std::string& user) const;

  // What would become of a job whose launch has failed, if it asked for that instead.
  Admission Reconsider(const wire::PlacementRequest& request) const;
  // Gives such a job its old place in the queue.
  void Requeue(const Job& job, const wire::PlacementRequest& request);

  // Has another look at every queued job, because the nodes are not as they were.
  void NoteNodesChanged();
  // Fails the jobs that wait for a host which they have added.
  void NoteHostFailed(const std::string& host, const absl::Status& why);

  // The job as callers see it: if it is queued, with what it lacks.
  v1::Job Describe(const Job& job) const;

 private:
  // Fills in what the spec leaves to the controller.
  absl::StatusOr<wire::PlacementRequest> RequestFor(const v1::JobSpec& spec,
                                                    const std::string& user) const;
  absl::Status StartAddedHosts(wire::PlacementRequest& request) const;
  QueuedJob AsQueued(const wire::JobRecord& record, const v1::JobSpec& spec) const;
  void Enqueue(const Job& job, bool in_turn);
  void Dequeue(JobId id);
  void Place(const Job& job, const Allocation& allocation);
  void Refuse(JobId id, const std::string& why);
  void Act(Decision decision);
  void ExamineSoon(JobId id);
  void ScheduleSoon();
  void Schedule();

  Executor& executor_;
  const ResourceTable& resources_;
  JobTable& jobs_;
  const Policy policy_;
  const std::function<absl::Status(const v1::Host&)> start_agent_;
  std::vector<Subscription> subscriptions_;
  Lifetime lifetime_{executor_};

  Queue queue_;
  std::map<JobId, Subscription> deadlines_;  // Of the jobs that are patient.
  std::vector<JobId> to_examine_;            // Wherever they are in the queue.
  bool nodes_changed_ = false;
  bool schedule_posted_ = false;
};

}  // namespace muster::controller
