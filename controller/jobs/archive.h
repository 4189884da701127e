// Jobs in the store: their ids, their records, and dropping the oldest of those that have finished.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/base/ids.h"
#include "common/job_model.h"
#include "common/observers.h"
#include "controller/store/store.h"
#include "muster/internal/v1/records.pb.h"

namespace muster::controller {

template <class T>
using Reply = std::function<void(absl::StatusOr<T>)>;

// Reads all records in a range. One that does not parse is DATA_LOSS.
template <class Record>
void ScanRecords(Store& store, Store::Range range, Reply<std::vector<Record>> done) {
  store.Scan(std::move(range), [done = std::move(done)](absl::StatusOr<Store::Entries> entries) {
    if (!entries.ok()) return done(entries.status());
    std::vector<Record> records;
    for (const auto& [key, value] : *entries) {
      if (records.emplace_back().ParseFromString(value)) continue;
      return done(absl::DataLossError("the stored record '" + key + "' is unreadable"));
    }
    done(std::move(records));
  });
}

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
  void SaveFinished(const v1::Job& job, const std::string& request_key, Store::Committed done);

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
