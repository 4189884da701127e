// The jobs that this agent knows, by namespace, and the requests that wait for one it does not.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/exchange/job_data.h"
#include "agent/exchange/wait_table.h"
#include "common/backoff.h"
#include "common/executor.h"

namespace muster::agent {

class JobTable {
 public:
  using Jobs = std::vector<std::shared_ptr<JobData>>;

  // `ask` puts a question to the controller, whose answer comes to Add or NoteAbsent.
  JobTable(Executor& executor, std::function<void(const std::string& nspace)> ask)
      : executor_(executor), ask_(std::move(ask)) {}

  void Add(const std::shared_ptr<JobData>& job);
  void Remove(const std::string& nspace) { jobs_.erase(nspace); }

  // The job is not running, and if `finished` never will be.
  void NoteAbsent(const std::string& nspace, bool finished);
  // Its launch is under way on this node, so those who wait for it go on waiting.
  void NoteComing(const std::string& nspace);

  // Null if it is not known.
  std::shared_ptr<JobData> Find(const std::string& nspace) const;
  const std::map<std::string, std::shared_ptr<JobData>>& all() const { return jobs_; }

  // Calls `then` with the named jobs, at once if all are known, or answers `waiter` with NOT_FOUND.
  // Unless `patient`, it does not wait for a job to be launched.
  void Await(std::vector<std::string> nspaces, bool patient, const std::shared_ptr<Waiter>& waiter,
             std::function<void(const Jobs&)> then);

 private:
  struct Request {
    std::vector<std::string> nspaces;
    bool patient;
    std::shared_ptr<Waiter> waiter;
    std::function<void(const Jobs&)> then;
    Subscription deadline;
  };
  struct Awaited {
    std::map<uint64_t, Request> requests;  // In the order they came.
    Backoff backoff{absl::Milliseconds(50), absl::Seconds(1)};
    Subscription ask_again;
  };

  Subscription GiveUpAfter(absl::Duration limit, const std::string& nspace, uint64_t number);
  void Ask(const std::string& nspace);
  void Forget(const std::string& nspace, uint64_t number);

  Executor& executor_;
  std::function<void(const std::string&)> ask_;
  std::map<std::string, std::shared_ptr<JobData>> jobs_;
  std::map<std::string, Awaited> awaited_;
  uint64_t requests_made_ = 0;
};

// What a rank is told of a job that does not exist, or is another user's.
absl::Status NoSuchJob(const std::string& nspace);

}  // namespace muster::agent
