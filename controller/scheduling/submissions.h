// The one way in for a job, from tools and from ranks. It refuses a spec that is wrong, and makes a
// call that has a request id safe to repeat.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "controller/scheduling/scheduler.h"

namespace muster::controller {

class Submissions {
 public:
  Submissions(Store& store, Scheduler& scheduler) : store_(store), scheduler_(scheduler) {}

  // `job.record` has the user, and any parent. Replies with the job's id once it is stored. See
  // Jobs.Spawn for the errors.
  void Submit(StoredJob job, const std::string& request_id, Reply<JobId> done);

 private:
  void SubmitOnce(const std::shared_ptr<StoredJob>& job, Reply<JobId> done);

  Store& store_;
  Scheduler& scheduler_;
  // By request key: calls that repeat one which is still in progress, and wait for its outcome.
  std::map<std::string, std::vector<std::function<void()>>> repeats_;
};

}  // namespace muster::controller
