// What the ranks of one job on one node are waiting for, and what they have done when.
#pragma once

#include <map>
#include <span>

#include "agent/exchange/job_data.h"
#include "common/base/local_protocol.h"
#include "common/executor.h"
#include "common/job_model.h"
#include "muster/internal/v1/ranks.pb.h"

namespace muster::agent {

class Activity {
 public:
  struct Wait {
    v1::Finding::Kind kind;
    const char* name;  // In the trace.
    std::string what;  // Such as "in a fence".
    RankSet awaited;   // Of this job.
  };

  Activity(Executor& executor, const JobInfo& job);

  static Wait InFence(const JobInfo& job, std::span<const local::Members> members);
  static Wait InGet(const JobInfo& job, const local::Get& get);
  static Wait InCall(const wire::AskRequest& request);

  // The rank waits until the result is dropped, which may be after this object has gone.
  [[nodiscard]] Subscription Begin(Rank rank, Wait wait);
  // Something that has lasted from `since` until now. The rank may be kWholeJob.
  void Note(Rank rank, const std::string& name, absl::Time since);

  absl::Time start() const { return start_; }
  // With the waits that are not over, up to now.
  wire::History History() const;
  // Adds a group for each thing that is waited for, and returns all ranks that wait.
  RankSet DescribeWaits(wire::Inspection& inspection) const;

 private:
  struct Open {
    Rank rank;
    Wait wait;
    absl::Time since;
  };

  void Record(Rank rank, const std::string& name, absl::Time since, size_t limit,
              wire::History& history) const;

  Executor& executor_;
  const absl::Time start_;
  const size_t max_waits_recorded_;
  std::map<uint64_t, Open> open_;
  uint64_t begun_ = 0;
  wire::History history_;
  Lifetime lifetime_{executor_};
};

}  // namespace muster::agent
