#include "controller/jobs/archive.h"

#include <absl/strings/numbers.h>

#include "common/base/posix.h"
#include "controller/jobs/live_job.h"
#include "controller/store/keys.h"

namespace muster::controller {

void Archive::Load(Reply<std::vector<wire::LiveJobRecord>> done) {
  store_.Scan(
      Store::Range::Only(keys::kCluster), [this, done = std::move(done)](const auto& found) {
        if (!found.ok()) return done(found.status());
        if (found->empty()) {
          cluster_.set_name(RandomHex(4));
          cluster_.set_next_job_id(options_.first_job_id);
        } else if (!cluster_.ParseFromString(found->front().second)) {
          // Without it, ids would be given out again.
          return done(
              absl::DataLossError("the stored record 'cluster' is unreadable; restore a backup"));
        }
        Prune();
        ScanRecords(store_, Store::Range::Under(keys::kLiveJobs), done, LiveJob::IsSound);
      });
}

JobId Archive::NewJobId() {
  cluster_.set_next_job_id(cluster_.next_job_id() + 1);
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

  store_.Commit({ClusterWrite(),
                 {keys::LiveJob(id), std::nullopt},
                 {keys::Job(id), job.SerializeAsString()},
                 {keys::Evidence(id), std::move(evidence)},
                 {keys::Finished(number), finished.SerializeAsString()}},
                std::move(done));
  Prune();
}

void Archive::Prune() {
  constexpr uint64_t kMaxAtOnce = 250;
  const uint64_t first = cluster_.oldest_finished();
  const uint64_t kept = cluster_.next_finished() - first;
  if (pruning_ || kept <= options_.finished_jobs_kept) return;
  pruning_ = true;
  const uint64_t end = first + std::min(kept - options_.finished_jobs_kept, kMaxAtOnce);
  ScanRecords<wire::FinishedRecord>(
      store_, {keys::Finished(first), keys::Finished(end)}, [this, first, end](auto records) {
        pruning_ = records.ok();
        if (!records.ok()) return LogFailure(records.status());
        cluster_.set_oldest_finished(end);
        std::vector<Store::Write> writes = {ClusterWrite()};
        for (uint64_t sequence = first; sequence < end; ++sequence) {
          writes.push_back({keys::Finished(sequence)});
        }
        for (const wire::FinishedRecord& record : *records) {
          writes.push_back({keys::Job(JobId{record.job_id()})});
          writes.push_back({keys::Evidence(JobId{record.job_id()})});
          if (!record.request_key().empty()) writes.push_back({record.request_key()});
        }
        store_.Commit(std::move(writes),
                      [this, first, gone = *std::move(records)](const absl::Status& status) {
                        pruning_ = false;
                        if (!status.ok()) return cluster_.set_oldest_finished(first);
                        for (const wire::FinishedRecord& record : gone)
                          dropped.Notify(JobId{record.job_id()});
                        Prune();
                      });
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
