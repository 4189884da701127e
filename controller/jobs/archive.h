// Jobs in the store: their ids, their records, and dropping the oldest of those that have finished.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/base/ids.h"
#include "common/job_model.h"
#include "common/observers.h"
#include "controller/store/records.h"
#include "muster/internal/v1/records.pb.h"

namespace muster::controller {

class Archive {
 public:
  struct Options {
    uint64_t finished_jobs_kept = 10'000;
    uint64_t first_job_id = 1;  // Of a store that is new.
  };

  Archive(Store& store, Options options) : store_(store), options_(options) {}

  // Must have finished before any other call.
  void Load(Reply<std::vector<wire::LiveJobRecord>> done);

  // The id is spent once a record has been saved.
  JobId NewJobId();

  // A job's namespace, and back; nothing if it is not one of this controller's.
  std::string NamespaceOf(JobId id) const;
  std::optional<JobId> ParseNamespace(const std::string& nspace) const;
  bool WasGivenOut(JobId id) const { return Number(id) < cluster_.next_job_id(); }

  void SaveLive(const wire::LiveJobRecord& record, Store::Committed done);
  // Jobs are dropped in the order of these numbers.
  uint64_t NextToFinish();
  void SaveFinished(const v1::Job& job, uint64_t number, const std::string& request_key,
                    std::string evidence, Store::Committed done);

  void FindRequest(const std::string& request_key, Reply<std::vector<wire::RequestRecord>> done);
  // The finished jobs from `first` on.
  void ListFinished(JobId first, size_t limit, Reply<std::vector<v1::Job>> done);

  // A finished job's record has been dropped.
  Observers<JobId> dropped;

 private:
  Store::Write ClusterWrite() const;
  void Prune();

  Store& store_;
  const Options options_;
  wire::ClusterRecord cluster_;
  bool pruning_ = false;
};

}  // namespace muster::controller
