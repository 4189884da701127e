#include "controller/store/records.h"

#include "common/log.h"
#include "controller/store/keys.h"

namespace muster::controller {

void SetAside(Store& store, const Store::Entries& entries, Store::Committed done) {
  std::vector<Store::Write> writes;
  for (const auto& [key, value] : entries) {
    log::Error("the stored record '", key, "' is unreadable, and is set aside under '",
               keys::kSetAside, "'");
    writes.push_back({keys::kSetAside + key, value});
    writes.push_back({key, std::nullopt});
  }
  store.Commit(std::move(writes), std::move(done));
}

void CommitInParts(Store& store, std::vector<Store::Write> writes) {
  constexpr size_t kPartWrites = 1000;
  std::vector<Store::Write> part;
  for (Store::Write& write : writes) {
    const bool last = &write == &writes.back();
    part.push_back(std::move(write));
    if (part.size() == kPartWrites || last) store.Commit(std::exchange(part, {}), LogFailure);
  }
}

Store::Committed AfterAll(size_t count, Store::Committed done) {
  const auto outcome = std::make_shared<std::pair<size_t, absl::Status>>(count, absl::OkStatus());
  return [outcome, done = std::move(done)](const absl::Status& status) {
    outcome->second.Update(status);
    if (--outcome->first == 0) done(outcome->second);
  };
}

void LogFailure(const absl::Status& status) {
  if (!status.ok()) log::Error(status.message());
}

}  // namespace muster::controller
