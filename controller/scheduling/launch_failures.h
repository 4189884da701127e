// Launches that start no rank on a node. If that is the node's fault, the job goes back to the
// queue and the node is drained, for it would always be free and would take every job in turn.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "controller/scheduling/launch_probes.h"
#include "controller/scheduling/scheduler.h"

namespace muster::controller {

class LaunchFailures {
 public:
  LaunchFailures(Executor& executor, NodeTable& nodes, JobTable& jobs, Scheduler& scheduler);

 private:
  using Complaints = std::map<std::string, std::string>;  // What each node has said that it lacks.

  void OnObstructed(const Job& job, const std::string& node);
  void OnLaunchFailed(const Job& job);
  void OnAnswers(JobId id, const Complaints& complaints, const LaunchProbes::Answers& answers);
  // Requeues the job, or else ends it. Returns which.
  bool TryElsewhere(const Job& job, const std::vector<std::string>& unable);
  void Blame(const std::string& node, const std::string& complaint);
  // Null unless the job still waits for what is to become of it.
  const Job* Undecided(JobId id) const;

  NodeTable& nodes_;
  JobTable& jobs_;
  Scheduler& scheduler_;
  LaunchProbes probes_;
  std::map<std::string, int> faults_in_a_row_;  // By node.
  Lifetime lifetime_;
  std::vector<Subscription> subscriptions_;
};

}  // namespace muster::controller
