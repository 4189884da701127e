// Finds out whether other nodes have the user, directory and program that one node lacks.
//
// A probe is a launch of one rank that is held before its program's first instruction, and is
// released as soon as the node reports it. It takes no slot, so busy nodes answer at once.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "controller/job/job_table.h"

namespace muster::controller {

class LaunchProbes {
 public:
  // The nodes that have answered.
  struct Answers {
    std::vector<std::string> able;
    std::vector<std::string> unable;
  };
  using Answered = std::function<void(const Answers&)>;

  LaunchProbes(Executor& executor, NodeTable& nodes, JobTable& jobs);

  // Tries the program of `rank` on a few open nodes where the job has met no obstacle. `done` runs
  // from a later task.
  void Ask(const Job& job, Rank rank, Answered done);

 private:
  struct Round {
    std::set<std::string> awaited;
    Answers answers;
    Answered done;
    Subscription deadline;
  };

  void OnReport(const std::string& node, const wire::JobReport& report);
  void Conclude(const std::string& nspace);

  Executor& executor_;
  NodeTable& nodes_;
  std::map<std::string, Round> rounds_;  // By the namespace of their launches.
  uint64_t rounds_begun_ = 0;
  Subscription on_report_;
};

}  // namespace muster::controller
