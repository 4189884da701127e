#include "controller/store/etcd_upkeep.h"

#include <absl/strings/match.h>

#include <algorithm>

#include "common/log.h"
#include "controller/store/etcd_leadership.h"
#include "controller/store/keys.h"

namespace muster::controller {
namespace {

constexpr rpc::Method<wire::EtcdCompaction, wire::EtcdLease> kCompact{"/etcdserverpb.KV/Compact"};
constexpr rpc::Method<wire::EtcdStatusRequest, wire::EtcdStatus> kEtcdStatus{
    "/etcdserverpb.Maintenance/Status"};

constexpr absl::Duration kStatusInterval = absl::Milliseconds(500);

// etcd keeps every old value, and takes no more writes once it is at its quota.
constexpr int64_t kBytesBetweenCompactions = 32 << 20;

// With an empty `end`, it reads only `key`.
wire::EtcdTransaction ReadingFirst(const std::string& key, const std::string& end) {
  wire::EtcdTransaction transaction;
  wire::EtcdTransaction::Read& read = *transaction.add_then()->mutable_read();
  read.set_key(key);
  read.set_end(end);
  read.set_limit(1);
  return transaction;
}

}  // namespace

EtcdUpkeep::EtcdUpkeep(Executor& executor, EtcdClient& client, std::string prefix, int64_t quota)
    : executor_(executor), client_(client), prefix_(std::move(prefix)), space_{.quota = quota} {
  asking_ = executor_.After(absl::ZeroDuration(), [this] { AskForStatus(); });
}

void EtcdUpkeep::AskForStatus() {
  asking_ = client_.Call(kEtcdStatus, {}, [this](const absl::StatusOr<wire::EtcdStatus>& status) {
    if (status.ok()) {
      space_.used = status->bytes_in_use();
      if (status->quota_bytes() > 0) space_.quota = status->quota_bytes();
      const bool alarm = std::ranges::any_of(status->errors(), [](const std::string& error) {
        return absl::StrContains(error, "NOSPACE");
      });
      health_ = alarm ? absl::ResourceExhaustedError("etcd is full") : absl::OkStatus();
    }
    asking_ = executor_.After(kStatusInterval, [this] { AskForStatus(); });
  });
}

// It stays a step behind, for the sake of a backup that is being read.
void EtcdUpkeep::NoteWrite(size_t bytes, int64_t revision) {
  if (next_compaction_ == 0) next_compaction_ = revision;
  space_.used += static_cast<int64_t>(bytes);
  uncompacted_bytes_ += static_cast<int64_t>(bytes);
  if (uncompacted_bytes_ < std::min(kBytesBetweenCompactions, space_.quota / 16)) return;
  uncompacted_bytes_ = 0;
  CompactUnlessSharedFrom(std::string(1, '\0'), std::exchange(next_compaction_, revision));
}

// A certificate that may not read all keys is one of several users' too.
void EtcdUpkeep::CompactUnlessSharedFrom(const std::string& key, int64_t revision) {
  const std::string no_end(1, '\0');
  compacting_ = client_.Call(
      kEtcdTransaction, ReadingFirst(key, no_end), [this, revision](const auto& outcome) {
        if (!outcome.ok()) return OnKeyFound("", revision);
        if (const auto& found = outcome->steps(0).found().entries(); !found.empty())
          return OnKeyFound(found[0].key(), revision);
        wire::EtcdCompaction compaction;
        compaction.set_revision(revision);
        compacting_ = client_.Call(kCompact, compaction, [](const auto& /*answer*/) {});
      });
}

void EtcdUpkeep::OnKeyFound(const std::string& key, int64_t revision) {
  const std::string prefix = key.substr(0, key.find('/', 1)) + "/";
  const std::string after = Store::Range::Under(prefix).end;
  if (key.starts_with(prefix_)) return CompactUnlessSharedFrom(after, revision);
  compacting_ =
      client_.Call(kEtcdTransaction, ReadingFirst(Cat(prefix, "data/", keys::kCluster), ""),
                   [this, after, revision, within = key.starts_with(prefix)](const auto& outcome) {
                     if (within && outcome.ok() && !outcome->steps(0).found().entries().empty())
                       return CompactUnlessSharedFrom(after, revision);
                     if (!std::exchange(said_shared_, true)) {
                       log::Warning("others use this etcd too, so its history is left for etcd's ",
                                    "--auto-compaction-retention to compact");
                     }
                   });
}

}  // namespace muster::controller
