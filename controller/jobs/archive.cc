#include "controller/jobs/archive.h"

#include <absl/strings/numbers.h>

#include "common/base/posix.h"
#include "common/log.h"
#include "controller/jobs/live_job.h"
#include "controller/store/keys.h"

namespace muster::controller {
namespace {

// However many users there are. It is some hundred MB in the store.
constexpr uint64_t kFinishedJobsInAll = 200'000;

// Records that are read or dropped at once.
constexpr size_t kJobsAtOnce = 250;

absl::Status ClusterRecordIs(const char* what) {
  // Without it, ids would be given out again.
  return absl::DataLossError(Cat("the stored record 'cluster' is ", what, "; restore a backup"));
}

}  // namespace

void Archive::Load(Reply<std::vector<wire::LiveJobRecord>> done) {
  store_.Scan(Store::Range::Only(keys::kCluster),
              [this, done = std::move(done)](const auto& found) {
                if (!found.ok()) return done(found.status());
                if (found->empty()) return BeginAnew(done);
                if (!cluster_.ParseFromString(found->front().second) || cluster_.next_job_id() == 0)
                  return done(ClusterRecordIs("unreadable"));
                SkipIdsIfCopied();
                LoadHistory(done);
              });
}

void Archive::BeginAnew(const Loaded& done) {
  // All keys from the one to the other are of jobs.
  const Store::Range of_jobs{keys::kEvidence, Store::Range::Under(keys::kLiveJobs).end, 1};
  store_.Scan(of_jobs, [this, done](const auto& found) {
    if (!found.ok()) return done(found.status());
    if (!found->empty()) return done(ClusterRecordIs("missing"));
    cluster_.set_name(RandomHex(4));
    cluster_.set_next_job_id(std::max(options_.first_job_id, highest_used_ + 1));
    cluster_.set_place(store_.place());
    done(std::vector<wire::LiveJobRecord>());
  });
}

// The original may have gone on after it was copied, and so may another copy. Their jobs have named
// files after their ids. No controller keeps up a job a millisecond for more than a burst.
void Archive::SkipIdsIfCopied() {
  constexpr uint64_t kBurst = 1'000'000;
  const bool moved = !cluster_.place().empty() && cluster_.place() != store_.place();
  cluster_.set_place(store_.place());
  if (!moved && highest_used_ < cluster_.next_job_id()) return;
  const int64_t now = absl::ToUnixMillis(scheduler_.Now());
  const int64_t then = cluster_.last_id_time() == 0 ? now : cluster_.last_id_time();
  cluster_.set_next_job_id(std::max(cluster_.next_job_id(), highest_used_) + kBurst +
                           std::max<int64_t>(now - then, 0));
  cluster_.set_last_id_time(now);
  log::Info("the store is a copy or has been restored, so job ids go on from ",
            cluster_.next_job_id());
}

void Archive::LoadHistory(const Loaded& done) {
  store_.Scan(Store::Range::Under(keys::kFinished), [this, done](const auto& found) {
    if (!found.ok()) return done(found.status());
    Store::Entries unreadable;
    std::optional<JobId> first_without_user;
    for (const auto& [key, value] : *found) {
      wire::FinishedRecord record;
      if (!record.ParseFromString(value)) {
        unreadable.emplace_back(key, value);
        continue;
      }
      const JobId id{record.job_id()};
      history_.Add(record.user(), {id, keys::NumberIn(key), record.request_key()});
      if (record.user().empty()) first_without_user = std::min(first_without_user.value_or(id), id);
    }
    if (!unreadable.empty()) SetAside(store_, unreadable, LogFailure);
    first_without_user ? FindUsers(*first_without_user, done) : LoadLive(done);
  });
}

void Archive::FindUsers(JobId first, const Loaded& done) {
  ListFinished(first, kJobsAtOnce, [this, done](const auto& jobs) {
    if (!jobs.ok()) return done(jobs.status());
    for (const v1::Job& job : *jobs) {
      if (const History::Entry* entry = history_.Find(JobId{job.id()}))
        history_.Add(job.user(), *entry);
    }
    jobs->empty() ? LoadLive(done) : FindUsers(JobId{jobs->back().id() + 1}, done);
  });
}

void Archive::LoadLive(const Loaded& done) {
  ScanRecords<wire::LiveJobRecord>(
      store_, Store::Range::Under(keys::kLiveJobs),
      [this, done](auto jobs) {
        Prune();
        done(std::move(jobs));
      },
      LiveJob::IsSound);
}

JobId Archive::NewJobId() {
  cluster_.set_next_job_id(cluster_.next_job_id() + 1);
  cluster_.set_last_id_time(absl::ToUnixMillis(scheduler_.Now()));
  return JobId{cluster_.next_job_id() - 1};
}

// Open MPI 5 makes its job id from a hash of what is before the '@' and the number after it. A
// colon anywhere would break its spawn.
std::string Archive::NamespaceOf(JobId id) const {
  return Cat("muster-", cluster_.name(), "@", Number(id));
}

std::optional<JobId> Archive::ParseNamespace(const std::string& nspace) const {
  uint64_t number = 0;
  if (!absl::SimpleAtoi(nspace.substr(nspace.rfind('@') + 1), &number)) return std::nullopt;
  return nspace == NamespaceOf(JobId{number}) ? std::optional(JobId{number}) : std::nullopt;
}

Store::Write Archive::ClusterWrite() const {
  return {keys::kCluster, cluster_.SerializeAsString()};
}

void Archive::SaveLive(const wire::LiveJobRecord& record, Store::Committed done) {
  const JobId id{record.job().id()};
  std::vector<Store::Write> writes = {ClusterWrite(),
                                      {keys::LiveJob(id), record.SerializeAsString()}};
  if (!record.request_key().empty()) {
    wire::RequestRecord request;
    request.set_job_id(Number(id));
    request.set_spec_digest(record.spec_digest());
    writes.push_back({record.request_key(), request.SerializeAsString()});
  }
  store_.Commit(std::move(writes), std::move(done));
}

uint64_t Archive::NextToFinish() {
  cluster_.set_next_finished(cluster_.next_finished() + 1);
  return cluster_.next_finished() - 1;
}

void Archive::SaveFinished(const v1::Job& job, uint64_t number, const std::string& request_key,
                           std::string evidence, Store::Committed done) {
  const JobId id{job.id()};
  wire::FinishedRecord finished;
  finished.set_job_id(job.id());
  finished.set_request_key(request_key);
  finished.set_user(job.user());

  std::vector<Store::Write> writes = {{keys::LiveJob(id), std::nullopt},
                                      {keys::Job(id), job.SerializeAsString()},
                                      {keys::Evidence(id), std::move(evidence)},
                                      {keys::Finished(number), finished.SerializeAsString()}};
  const auto stored = [=, this, done = std::move(done)](const absl::Status& status) {
    if (status.ok()) {
      history_.Add(finished.user(), {id, number, finished.request_key()});
      Prune();
    }
    done(status);
  };
  before_finish_(job, [this, stored, writes = std::move(writes)]() mutable {
    writes.push_back(ClusterWrite());
    store_.Commit(std::move(writes), stored);
  });
}

void Archive::Prune() {
  if (pruning_) return;
  const uint64_t kept = options_.finished_jobs_kept;
  std::vector<History::Entry> surplus =
      history_.Surplus(kept, std::max(kept, kFinishedJobsInAll), kJobsAtOnce);
  if (surplus.empty()) return;
  pruning_ = true;
  Drop(std::move(surplus), [this](const absl::Status& status) {
    pruning_ = false;
    if (status.ok()) Prune();
  });
}

void Archive::Remove(JobId id, Store::Committed done) {
  // Without an entry, it gets a number that no other job has.
  const History::Entry* entry = history_.Find(id);
  Drop({entry != nullptr ? *entry : History::Entry{id, UINT64_MAX}}, std::move(done));
}

void Archive::Drop(std::vector<History::Entry> jobs, Store::Committed done) {
  std::vector<Store::Write> writes;
  for (const History::Entry& job : jobs) {
    writes.push_back({keys::Finished(job.number)});
    writes.push_back({keys::Job(job.id)});
    writes.push_back({keys::Evidence(job.id)});
    if (!job.request_key.empty()) writes.push_back({job.request_key});
  }
  store_.Commit(std::move(writes),
                [this, jobs = std::move(jobs), done = std::move(done)](const absl::Status& status) {
                  if (!status.ok()) return done(status);
                  for (const History::Entry& job : jobs) {
                    history_.Erase(job.id);
                    dropped.Notify(job.id);
                  }
                  done(status);
                });
}

void Archive::FindRequest(const std::string& request_key,
                          Reply<std::vector<wire::RequestRecord>> done) {
  ScanRecords(store_, Store::Range::Only(request_key), std::move(done));
}

void Archive::ListFinished(JobId first, size_t limit, Reply<std::vector<v1::Job>> done) {
  ScanRecords(
      store_, {keys::Job(first), Store::Range::Under(keys::kJobs).end, limit}, std::move(done),
      +[](const v1::Job& job) { return job.id() != 0 && IsFinished(job); });
}

}  // namespace muster::controller
