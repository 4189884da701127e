// The data server. Names are in memory, where a lookup is a few probes of a hash table, and in the
// store. A name can be seen only once it is stored.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "common/base/ids.h"
#include "common/executor.h"
#include "common/job_model.h"
#include "controller/names/reply_cache.h"
#include "controller/names/requests.h"
#include "controller/store/records.h"
#include "muster/internal/v1/records.pb.h"

namespace muster::controller {

class NameTable {
 public:
  // For each user.
  struct Quota {
    size_t names = 2'000'000;
    size_t bytes = 512 << 20;
    size_t waiters = 100'000;
  };
  using Entries = std::vector<v1::Entry>;

  NameTable(Executor& executor, Store& store, Quota quota)
      : executor_(executor), store_(store), quota_(quota) {}

  void Load(Store::Committed done);

  // See names.proto for what these do.
  void Publish(const Party& party, const v1::PublishRequest& request, Store::Committed done);
  void Unpublish(const Party& party, const v1::UnpublishRequest& request, Store::Committed done);
  // A wait ends, without a reply, if the result is dropped.
  [[nodiscard]] Subscription Lookup(const Party& party, const v1::LookupRequest& request,
                                    Reply<Entries> done);

  // Of the names that last as long as something in the family of `root`, removes those that
  // `is_over`.
  void Expire(JobId root, const std::function<bool(const wire::NameRecord&)>& is_over);
  std::vector<JobId> RootsWithMortalNames() const;

 private:
  struct Name {
    wire::NameRecord record() const;

    std::string bytes;  // As in the store. A message would be a dozen allocations.
    bool stored = false;
  };
  struct Waiter;
  struct Usage {
    size_t names = 0;
    size_t bytes = 0;
    size_t waiters = 0;
  };
  // By user and key, and then in the order they came.
  using Waiters = std::map<std::string, std::map<uint64_t, std::weak_ptr<Waiter>>>;

  absl::Status CheckRoom(const std::vector<wire::NameRecord>& records);
  void Insert(const std::string& slot, const wire::NameRecord& record, bool stored);
  void Erase(const std::string& slot);
  // `request` is what its reply is filed under, and may be empty.
  void Remove(const std::vector<std::string>& slots, const std::string& request,
              const Entries& answer, Store::Committed done);
  // Answers once the request that is repeated has been stored.
  void Repeat(std::function<bool()> took_effect, Store::Committed done);

  // The nearest name under `key` that the party can see.
  std::optional<wire::NameRecord> FindVisible(const Party& party, v1::Range range,
                                              const std::string& key) const;
  bool TryAnswer(Waiter& waiter);
  void Wake(const std::string& user, const std::string& key);
  void StopWaiting(Waiter& waiter);

  Executor& executor_;
  Store& store_;
  const Quota quota_;
  std::unordered_map<std::string, Name> names_;  // By slot: the name's key in the store.
  std::map<JobId, std::set<std::string>> mortal_;
  std::map<std::string, Usage> usage_;
  ReplyCache replies_;
  Waiters waiters_;
  uint64_t waiters_made_ = 0;
  Lifetime lifetime_{executor_};
};

}  // namespace muster::controller
