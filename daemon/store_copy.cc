// `muster store copy`, which is also the backup.

#include <absl/time/clock.h>
#include <unistd.h>

#include "common/check.h"
#include "common/text.h"
#include "controller/store/keys.h"
#include "daemon/commands.h"
#include "daemon/state.h"
#include "muster/internal/v1/records.pb.h"

namespace muster::daemon {
namespace {

namespace keys = controller::keys;
using controller::OutputPiece;
using controller::OutputStore;
using controller::Store;

// Longer than a dead controller's lease, and than a store of some size takes to be read.
constexpr absl::Duration kOpenTimeout = absl::Seconds(10);
constexpr absl::Duration kEtcdPatience = absl::Seconds(8);

// Within what etcd takes at once.
constexpr size_t kBatchWrites = 1000;
constexpr size_t kBatchBytes = 256 << 10;

// Records are read a few at a time, so a store of any size takes little memory.
constexpr size_t kPageEntries = 256;
constexpr size_t kPageBytes = 1 << 20;

// A controller that finds this mark skips the ids that the original may have given out since.
std::string MarkedAsCopy(const std::string& cluster_record) {
  wire::ClusterRecord cluster;
  if (!cluster.ParseFromString(cluster_record)) return cluster_record;
  cluster.set_place(keys::kPlaceOfCopy);
  if (cluster.last_id_time() == 0) cluster.set_last_id_time(absl::ToUnixMillis(absl::Now()));
  return cluster.SerializeAsString();
}

class Copier {
 public:
  absl::Status Run(const CopyFlags& flags) {
    absl::StatusOr<State> from = Open(flags, flags.from, Store::Access::kRead);
    if (!from.ok()) return from.status();
    MUSTER_RETURN_IF_ERROR(Scan(*from->store, Store::Range::Only(keys::kCopying)));
    if (!found_.empty())
      return absl::FailedPreconditionError(Cat(flags.from, " is a copy that was not finished"));

    absl::StatusOr<State> to = Open(flags, flags.to, Store::Access::kWrite);
    if (!to.ok()) return to.status();
    absl::Status status = CheckEmpty(*to->store, flags.to);
    if (status.ok()) status = Fill(*from, *to);
    Await([&](const auto& done) {
      to->store->Resign([done] { done(absl::OkStatus()); });
    }).IgnoreError();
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

  // Into `found_`.
  absl::Status Scan(Store& store, const Store::Range& range) {
    found_.clear();
    return Await([&](const auto& done) {
      store.Scan(range, [this, done](absl::StatusOr<Store::Entries> found) {
        if (found.ok()) found_.swap(*found);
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
    MUSTER_RETURN_IF_ERROR(Scan(store, {"", "\xff", 1}));
    return found_.empty() ? absl::OkStatus() : absl::AlreadyExistsError(Cat(name, " is not empty"));
  }

  absl::Status Fill(State& from, State& to) {
    to.output_store.disk_thread.reset();  // One sync at the end does for all files.
    const std::unique_ptr<OutputStore> source = OutputStore::Make(*from.store, from.output_store);
    const std::unique_ptr<OutputStore> target = OutputStore::Make(*to.store, to.output_store);
    MUSTER_RETURN_IF_ERROR(Await([&](const auto& done) { source->Load(done); }));
    if (const int64_t room = to.shared() ? target->Room() : INT64_MAX;
        source->total_bytes() > std::max<int64_t>(room, 0)) {
      return absl::ResourceExhaustedError(Cat(
          "the store has ", source->total_bytes() >> 20, " MiB of output, and etcd has room for ",
          std::max<int64_t>(room, 0) >> 20, " MiB; remove some jobs with 'muster rm' first"));
    }

    MUSTER_RETURN_IF_ERROR(Commit(*to.store, {{keys::kCopying, ""}}));
    // A store may hold output under these two, which CopyOutput copies.
    const Store::Range kept = Store::Range::Under(keys::kKeptOutput);
    const Store::Range output = Store::Range::Under(keys::kOutput);
    for (const Store::Range& range :
         {Store::Range{"", kept.begin}, {kept.end, output.begin}, {output.end, "\xff"}})
      MUSTER_RETURN_IF_ERROR(CopyRecords(*from.store, range, *to.store));
    if (!from.shared()) from.store.reset();  // A reader may hold up the controller's writes.

    for (const JobId id : jobs_) MUSTER_RETURN_IF_ERROR(CopyOutput(id, *source, *target));
    if (!to.shared()) sync();
    batch_.push_back({keys::kCopying, std::nullopt});
    return Commit(*to.store, std::move(batch_));
  }

  absl::Status CopyRecords(Store& from, Store::Range rest, Store& to) {
    rest.limit = kPageEntries;
    rest.enough_bytes = kPageBytes;
    while (true) {
      MUSTER_RETURN_IF_ERROR(Scan(from, rest));
      if (found_.empty()) return absl::OkStatus();
      rest.begin = found_.back().first + '\0';
      for (auto& [key, value] : found_) {
        if (key.starts_with(keys::kJobs) || key.starts_with(keys::kLiveJobs))
          jobs_.push_back(JobId{keys::NumberIn(key)});
        if (key == keys::kCluster) value = MarkedAsCopy(value);
        MUSTER_RETURN_IF_ERROR(AddToBatch(to, std::move(key), std::move(value)));
      }
    }
  }

  absl::Status AddToBatch(Store& to, std::string key, std::string value) {
    const size_t bytes = key.size() + value.size();
    if (batch_.size() == kBatchWrites || batch_bytes_ + bytes > kBatchBytes) {
      MUSTER_RETURN_IF_ERROR(Commit(to, std::exchange(batch_, {})));
      batch_bytes_ = 0;
    }
    batch_bytes_ += bytes;
    batch_.push_back({std::move(key), std::move(value)});
    return absl::OkStatus();
  }

  // Of output that is no longer kept, one empty piece is copied, which says where it ended.
  absl::Status CopyOutput(JobId id, OutputStore& from, OutputStore& to) {
    for (uint64_t offset = 0; offset < from.ExtentOf(id).end;) {
      OutputPiece piece;
      MUSTER_RETURN_IF_ERROR(Await([&](const auto& done) {
        from.Read(id, offset, [&piece, done](absl::StatusOr<OutputPiece> read) {
          const absl::Status status = read.status();
          if (read.ok()) piece = *std::move(read);
          done(status);
        });
      }));
      if (piece.bytes.empty() && offset > 0) break;
      MUSTER_RETURN_IF_ERROR(
          Await([&](const auto& done) { to.Append(id, piece, UINT64_MAX, done); }));
      if (piece.bytes.empty()) break;
      offset = piece.end();
    }
    to.Close(id);
    return absl::OkStatus();
  }

  EventLoop loop_;
  absl::Status outcome_;
  Store::Entries found_;
  std::vector<Store::Write> batch_;
  size_t batch_bytes_ = 0;
  std::vector<JobId> jobs_;
};

}  // namespace

absl::Status CopyStore(const CopyFlags& flags) { return Copier().Run(flags); }

}  // namespace muster::daemon
