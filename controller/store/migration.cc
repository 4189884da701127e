#include "controller/store/migration.h"

#include <map>
#include <memory>

#include "common/log.h"
#include "controller/store/keys.h"
#include "controller/store/records.h"
#include "controller/store/specs.h"

namespace muster::controller {
namespace {

using Writes = std::vector<Store::Write>;

// Visits each record under a prefix. One that does not parse is left for its reader to set aside.
struct Step {
  int to_format;
  const char* prefix;
  std::function<Writes(const std::string& key, const std::string& value)> rewrite;
};

template <class Record>
Step StepOver(int to_format, const char* prefix,
              std::function<Writes(const std::string& key, Record&)> rewrite) {
  return {to_format, prefix, [rewrite](const std::string& key, const std::string& value) {
            Record record;
            return record.ParseFromString(value) ? rewrite(key, record) : Writes();
          }};
}

Writes CopySpec(const std::string& key, wire::JobRecord& record) {
  if (!record.has_spec_of_format_1()) return {};
  return WritesOfSpec(JobId{keys::NumberIn(key)}, record.spec_of_format_1());
}

Writes ReplaceSpec(const std::string& key, wire::JobRecord& record) {
  if (!record.has_spec_of_format_1()) return {};
  *record.mutable_request() = RequestOf(record.spec_of_format_1());
  record.clear_spec_of_format_1();
  return {{key, record.SerializeAsString()}};
}

std::vector<Step> AllSteps() {
  const auto users = std::make_shared<std::map<uint64_t, std::string>>();
  const auto note_user = [users](const std::string& /*key*/, v1::Job& job) {
    (*users)[job.id()] = job.user();
    return Writes();
  };
  const auto add_user = [users](const std::string& key, wire::FinishedRecord& record) {
    if (!record.user().empty()) return Writes();
    record.set_user((*users)[record.job_id()]);
    return Writes{{key, record.SerializeAsString()}};
  };
  return {StepOver<wire::JobRecord>(2, keys::kLiveJobs, CopySpec),
          StepOver<wire::JobRecord>(2, keys::kLiveJobs, ReplaceSpec),
          StepOver<v1::Job>(2, keys::kJobs, note_user),
          StepOver<wire::FinishedRecord>(2, keys::kFinished, add_user)};
}

// What is left to do. The store's callbacks own it.
struct Migration {
  Store& store;
  wire::ClusterRecord cluster;
  std::vector<Step> steps;
  Store::Committed done;
};

// Goes on with the first step at the key `from`, or at its beginning if that is empty.
void Proceed(const std::shared_ptr<Migration>& migration, const std::string& from) {
  Store& store = migration->store;
  if (migration->steps.empty()) {
    migration->cluster.set_format(keys::kFormat);
    return store.Commit({{keys::kCluster, migration->cluster.SerializeAsString()}},
                        migration->done);
  }
  Store::Range page = Store::Range::Under(migration->steps.front().prefix);
  page.begin = std::max(page.begin, from);
  page.limit = 250;
  page.enough_bytes = 1 << 20;
  store.Scan(page, [migration, &store](const absl::StatusOr<Store::Entries>& entries) {
    if (!entries.ok()) return migration->done(entries.status());
    if (entries->empty()) {
      migration->steps.erase(migration->steps.begin());
      return Proceed(migration, "");
    }
    // A commit for each record, so that none is larger than the store takes.
    const Store::Committed one_done = AfterAll(
        entries->size(), [migration, next = entries->back().first + '\0'](const auto& status) {
          return status.ok() ? Proceed(migration, next) : migration->done(status);
        });
    for (const auto& [key, value] : *entries) {
      Writes writes = migration->steps.front().rewrite(key, value);
      writes.empty() ? one_done(absl::OkStatus()) : store.Commit(std::move(writes), one_done);
    }
  });
}

}  // namespace

void Migrate(Store& store, Store::Committed done) {
  store.Scan(Store::Range::Only(keys::kCluster), [&store, done = std::move(done)](
                                                     const absl::StatusOr<Store::Entries>& found) {
    wire::ClusterRecord cluster;
    // The store is new, or so damaged that its reader will refuse it.
    if (!found.ok() || found->empty() || !cluster.ParseFromString(found->front().second) ||
        cluster.next_job_id() == 0 || cluster.format() >= keys::kFormat)
      return done(found.status());
    log::Info("migrating the store to format ", keys::kFormat);
    std::vector<Step> steps = AllSteps();
    std::erase_if(steps, [&](const Step& step) { return step.to_format <= cluster.format(); });
    Proceed(std::make_shared<Migration>(Migration{store, cluster, std::move(steps), done}), "");
  });
}

}  // namespace muster::controller
