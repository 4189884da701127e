// Put, commit, fence and get, as one rank sees them. A get is answered inside the process whenever
// the answer is certain, and goes to the agent otherwise.
#pragma once

#include <pmix_common.h>

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "client-shim/client/connection.h"
#include "client-shim/client/private_store.h"
#include "common/base/job_info.h"
#include "common/base/segment.h"

namespace muster::shim {

// A get. Its views need only outlive the call that it is passed to.
struct Question {
  std::string_view nspace;
  Rank rank = kWholeJob;
  std::string_view key;
  bool may_wait = true;
  bool must_wait = false;  // Even after a fence with the owner.
  bool refresh = false;
  uint32_t timeout_ms = 0;
  // Qualifiers that ask about a given node or app.
  std::optional<std::string_view> node_name;
  std::optional<int64_t> node_index;
  std::optional<int64_t> app;
};

struct Finding {
  pmix_status_t status = PMIX_ERR_NOT_FOUND;
  pmix_value_t* value = nullptr;  // From malloc, and the receiver's to free.
};

// All methods are safe for threads. Callbacks run on the connection's thread.
class Data {
 public:
  Data(Connection& connection, Rank self, JobInfo job, const Fd& segment);

  const JobInfo& own_job() const { return own_->info; }
  const std::string& own_node() const { return own_node_; }

  // A scope of nothing keeps the value in this process.
  void Put(std::optional<Scope> scope, std::string_view key, std::string packed);
  void StoreInternal(const PrivateStore::Name& name, std::string packed);
  pmix_status_t Commit();

  enum class Also { kNothing, kConnect, kDisconnect };
  void Fence(const local::Fence& fence, Also also, Connection::Done done);

  // Makes no system call. Returns nothing if only the agent can tell.
  std::optional<Finding> TryGet(const Question& question);
  void Get(const Question& question, std::function<void(Finding)> done);

  // `job` is null on failure, and is valid during the call.
  using JobDone = std::function<void(pmix_status_t, const JobInfo* job)>;
  void OpenJob(const local::OpenJob& request, JobDone done);

 private:
  struct Job {
    JobInfo info;
    std::optional<segment::Reader> segment;  // Empty if it cannot be mapped.
    RankSet here;
  };
  struct Staged {
    Scope scope;
    std::string key;
    std::string value;
  };
  struct Fenced {
    std::string nspace;
    RankSet ranks;
  };

  void AskEachRank(const Question& question, uint32_t ranks, std::function<void(Finding)> done);
  void AskAgent(const Question& question, std::function<void(Finding)> done);

  // These need `mutex_`.
  std::shared_ptr<Job> AddJob(JobInfo info, const Fd& segment);
  void Forget(const std::string& nspace);
  std::shared_ptr<Job> FindJob(std::string_view nspace);
  std::optional<Finding> FindFact(const Job& job, const Question& question) const;
  std::optional<Finding> FindInSegment(Job& job, const Question& question) const;
  local::Patience PatienceFor(const Question& question) const;
  void NoteFenced(const local::Members& members);

  Connection& connection_;
  const Rank self_;
  const std::string job_directory_;

  std::mutex mutex_;
  std::vector<std::shared_ptr<Job>> jobs_;
  const std::shared_ptr<Job> own_;
  const std::string own_node_ = own_->info.NodeNameOf(self_);
  PrivateStore private_;
  std::vector<Staged> staged_;
  std::vector<Fenced> fenced_;
};

}  // namespace muster::shim
