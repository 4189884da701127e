// `muster store copy`, which is also the backup.

#include <unistd.h>

#include "cli/commands.h"
#include "cli/report.h"
#include "cli/state.h"
#include "common/check.h"
#include "common/text.h"
#include "controller/store/keys.h"

namespace muster::cli {
namespace {

namespace keys = controller::keys;
using controller::OutputLog;
using controller::Shelf;
using controller::Store;

// Longer than a dead controller's lease, and than a store of some size takes to be read.
constexpr absl::Duration kOpenTimeout = absl::Seconds(10);
constexpr absl::Duration kEtcdPatience = absl::Seconds(8);

// Within what etcd takes at once.
constexpr size_t kBatchWrites = 1000;
constexpr size_t kBatchBytes = 256 << 10;

class Copier {
 public:
  absl::Status Run(const CopyFlags& flags) {
    absl::StatusOr<State> from = Open(flags, flags.from, Store::Access::kRead);
    if (!from.ok()) return from.status();
    Store::Entries entries;
    MUSTER_RETURN_IF_ERROR(Scan(*from->store, {"", "\xff"}, entries));
    if (std::ranges::count(entries, keys::kCopying, &Store::Entries::value_type::first) > 0)
      return absl::FailedPreconditionError(Cat(flags.from, " is a copy that was not finished"));

    absl::StatusOr<State> to = Open(flags, flags.to, Store::Access::kWrite);
    if (!to.ok()) return to.status();
    absl::Status status = CheckEmpty(*to->store, flags.to);
    if (status.ok()) status = Fill(*from, entries, *to);
    Await([&](const auto& done) {
      to->store->Resign([done] { done(absl::OkStatus()); });
    }).IgnoreError();
    if (status.ok() && jobs_cut_ > 0)
      Remark(Cat("only the newest output of ", Count(jobs_cut_, "job"), " fits in ", flags.to));
    return status;
  }

 private:
  absl::StatusOr<State> Open(const CopyFlags& flags, const std::string& location,
                             Store::Access access) {
    return State::Open(loop_,
                       {location, flags.etcd_certs, flags.insecure, access, kEtcdPatience,
                        [this](const std::string& why) {
                          Stop(absl::AbortedError("the copy has lost its hold on etcd: " + why));
                        }});
  }

  void Stop(const absl::Status& status) {
    outcome_ = status;
    loop_.Stop();
  }

  absl::Status Await(const std::function<void(const Store::Committed&)>& start) {
    start([this](const absl::Status& status) { Stop(status); });
    loop_.Run();
    return outcome_;
  }

  absl::Status Scan(Store& store, const Store::Range& range, Store::Entries& entries) {
    return Await([&](const auto& done) {
      store.Scan(range, [&entries, done](absl::StatusOr<Store::Entries> found) {
        if (found.ok()) entries.swap(*found);
        done(found.status());
      });
    });
  }

  absl::Status Commit(Store& store, std::vector<Store::Write> writes) {
    return Await([&](const auto& done) { store.Commit(std::move(writes), done); });
  }

  absl::Status CheckEmpty(Store& store, const std::string& name) {
    const Subscription limit = loop_.After(kOpenTimeout, [&] {
      Stop(absl::FailedPreconditionError(Cat("a controller is using ", name)));
    });
    MUSTER_RETURN_IF_ERROR(Scan(store, {"", "\xff", 1}, found_));
    return found_.empty() ? absl::OkStatus() : absl::AlreadyExistsError(Cat(name, " is not empty"));
  }

  absl::Status Fill(const State& from, const Store::Entries& entries, State& to) {
    if (!to.shared()) to.shelf.max_bytes_per_job = UINT64_MAX;
    const std::unique_ptr<Shelf> source = Shelf::Make(*from.store, from.shelf);
    const std::unique_ptr<Shelf> target = Shelf::Make(*to.store, to.shelf);
    MUSTER_RETURN_IF_ERROR(Await([&](const auto& done) { source->Load(done); }));

    std::vector<Store::Write> batch;
    size_t bytes = 0;
    MUSTER_RETURN_IF_ERROR(Commit(*to.store, {{keys::kCopying, ""}}));
    for (const auto& [key, value] : entries) {
      if (key.starts_with(keys::kOutput) || key.starts_with(keys::kKeptOutput)) continue;
      if (key.starts_with(keys::kJobs) || key.starts_with(keys::kLiveJobs)) {
        const JobId id{keys::NumberIn(key)};
        MUSTER_RETURN_IF_ERROR(
            CopyOutput(*source->Open(id), *target->Open(id), to.shelf.max_bytes_per_job));
      }
      bytes += key.size() + value.size();
      if (batch.size() == kBatchWrites || bytes > kBatchBytes) {
        MUSTER_RETURN_IF_ERROR(Commit(*to.store, std::exchange(batch, {})));
        bytes = key.size() + value.size();
      }
      batch.push_back({key, value});
    }
    if (!to.shared()) sync();  // Output is not synced file by file.
    batch.push_back({keys::kCopying, std::nullopt});
    return Commit(*to.store, std::move(batch));
  }

  absl::Status CopyOutput(OutputLog& from, OutputLog& to, uint64_t max_bytes) {
    MUSTER_RETURN_IF_ERROR(Await([&](const auto& done) { from.Load(done); }));
    bool cut = false;
    for (OutputLog::Piece piece = from.Read(0); !piece.bytes.empty();
         piece = from.Read(piece.end())) {
      if (from.end() - piece.offset > max_bytes) {
        cut = true;
      } else {
        MUSTER_RETURN_IF_ERROR(Await([&](const auto& done) { to.Append(piece, done); }));
      }
    }
    jobs_cut_ += cut ? 1 : 0;
    return absl::OkStatus();
  }

  EventLoop loop_;
  absl::Status outcome_;
  Store::Entries found_;
  size_t jobs_cut_ = 0;
};

}  // namespace

absl::Status CopyStore(const CopyFlags& flags) {
  Copier copier;
  return copier.Run(flags);
}

}  // namespace muster::cli
