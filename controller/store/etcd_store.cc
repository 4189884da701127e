#include "controller/store/etcd_store.h"

#include <absl/strings/match.h>

#include <deque>
#include <map>

#include "controller/store/etcd_leadership.h"
#include "controller/store/etcd_upkeep.h"

namespace muster::controller {
namespace {

// etcd takes 128 steps in a transaction, less those of the one around it, and 1.5 MiB. Commits
// share one only well within that, so that one which is too large fails alone.
constexpr int kStepsInGroup = 64;
constexpr size_t kMaxSharedWrites = 2048;
constexpr size_t kMaxSharedBytes = 512 << 10;

constexpr int64_t kPageEntries = 10'000;

size_t BytesIn(const std::vector<Store::Write>& writes) {
  size_t bytes = 0;
  for (const Store::Write& write : writes)
    bytes += write.key.size() + (write.value ? write.value->size() : 0);
  return bytes;
}

absl::Status Refusal(const absl::Status& status) {
  const bool too_large = absl::StrContains(status.message(), "too large") ||
                         absl::StrContains(status.message(), "larger than");
  const std::string message = Cat("the store failed: ", status.message());
  if (too_large) return TooLarge(message + "; see etcd's --max-request-bytes");
  return absl::IsResourceExhausted(status) ? absl::ResourceExhaustedError(message)
                                           : absl::InternalError(message);
}

// One transaction is under way at a time, which is what keeps calls in order.
class EtcdStore final : public Store {
 public:
  EtcdStore(Executor& executor, EtcdOptions options)
      : data_(options.prefix + "data/"),
        reads_one_moment_(options.access == Access::kRead),
        client_(executor, std::move(options.client)),
        upkeep_(executor, client_, options.prefix, options.quota_bytes),
        leadership_(executor, client_, options.prefix, options.access,
                    {.on_ready =
                         [this](const absl::Status& status) {
                           health_ = status;
                           Next();
                         },
                     .on_deposed = std::move(options.on_deposed)}),
        lifetime_(executor) {}

  void Commit(std::vector<Write> writes, Committed done) override {
    Enqueue({.writes = std::move(writes), .committed = std::move(done)});
  }
  void Scan(Range range, Scanned done) override {
    Enqueue({.range = std::move(range), .scanned = std::move(done)});
  }
  absl::Status Health() override { return upkeep_.health(); }
  Space space() const override { return upkeep_.space(); }
  void Resign(const std::function<void()>& done) override {
    busy_ = true;
    call_.reset();
    leadership_.Resign(done);
  }

 private:
  struct Operation {
    std::vector<Write> writes;
    Committed committed;
    Range range;
    Scanned scanned;
    Entries found;
    size_t found_bytes = 0;
  };

  void Enqueue(Operation operation) {
    queue_.push_back(std::move(operation));
    if (!std::exchange(busy_, true)) lifetime_.Post([this] { Next(); });
  }

  void Next() {
    while (!health_.ok() && !queue_.empty()) Finish(1, health_);
    busy_ = !queue_.empty();
    if (busy_) queue_.front().scanned ? ReadPage(kPageEntries, moment_) : WriteSome();
  }

  void Finish(size_t operations, const absl::Status& status) {
    for (; operations > 0; --operations) {
      Operation over = std::move(queue_.front());
      queue_.pop_front();
      if (over.committed) over.committed(status);
      if (over.scanned)
        over.scanned(status.ok() ? absl::StatusOr<Entries>(std::move(over.found)) : status);
    }
  }

  void FinishAndGoOn(size_t operations, const absl::Status& status) {
    Finish(operations, status.ok() ? status : Refusal(status));
    Next();
  }

  void ReadPage(int64_t entries, int64_t revision) {
    const Operation& scan = queue_.front();
    wire::EtcdTransaction page;
    wire::EtcdTransaction::Read& read = *page.add_then()->mutable_read();
    read.set_key(data_ + (scan.found.empty() ? scan.range.begin : scan.found.back().first + '\0'));
    read.set_end(data_ + scan.range.end);
    read.set_limit(std::min<int64_t>(entries, scan.range.limit - scan.found.size()));
    read.set_revision(revision);
    leadership_.Guard(page, /*writes=*/false);
    call_ = client_.Call(kEtcdTransaction, page, [this, entries, revision](const auto& outcome) {
      if (absl::IsResourceExhausted(outcome.status()) && entries > 1)
        return ReadPage(std::max<int64_t>(entries / 4, 1), revision);
      if (!outcome.ok()) return FinishAndGoOn(1, outcome.status());
      if (leadership_.Confirm(*outcome)) OnPage(*outcome, entries, revision);
    });
  }

  void OnPage(const wire::EtcdOutcome& outcome, int64_t entries, int64_t revision) {
    Operation& scan = queue_.front();
    const wire::EtcdOutcome::Found& page = outcome.steps(0).found();
    for (const wire::EtcdOutcome::Entry& entry : page.entries()) {
      scan.found.emplace_back(entry.key().substr(data_.size()), entry.value());
      scan.found_bytes += entry.value().size();
    }
    if (revision == 0) revision = outcome.header().revision();
    if (reads_one_moment_) moment_ = revision;
    if (!page.more() || scan.found.size() == scan.range.limit ||
        scan.found_bytes >= scan.range.enough_bytes)
      return FinishAndGoOn(1, absl::OkStatus());
    ReadPage(entries, revision);
  }

  // A transaction may name a key only once.
  size_t GatherWrites(wire::EtcdTransaction& transaction) const {
    std::map<std::string_view, const Write*> latest;
    size_t operations = 0;
    for (size_t bytes = 0; operations < queue_.size() && queue_[operations].committed;
         ++operations) {
      const std::vector<Write>& writes = queue_[operations].writes;
      bytes += BytesIn(writes);
      if (operations > 0 &&
          (bytes > kMaxSharedBytes || latest.size() + writes.size() > kMaxSharedWrites))
        break;
      for (const Write& write : writes) latest[write.key] = &write;
    }
    wire::EtcdTransaction* group = nullptr;
    for (const auto& [key, write] : latest) {
      if (group == nullptr || group->then_size() == kStepsInGroup)
        group = transaction.add_then()->mutable_nested();
      wire::EtcdTransaction::Step& step = *group->add_then();
      write->value ? step.mutable_put()->set_key(data_ + write->key)
                   : step.mutable_erase()->set_key(data_ + write->key);
      if (write->value) step.mutable_put()->set_value(*write->value);
    }
    return operations;
  }

  void WriteSome() {
    wire::EtcdTransaction transaction;
    const size_t operations = GatherWrites(transaction);
    leadership_.Guard(transaction, /*writes=*/true);
    const size_t bytes = transaction.ByteSizeLong();
    call_ =
        client_.Call(kEtcdTransaction, transaction, [this, operations, bytes](const auto& outcome) {
          if (!outcome.ok()) return Inquire(operations, outcome.status());
          if (!leadership_.Confirm(*outcome)) return;
          upkeep_.NoteWrite(bytes, outcome->header().revision());
          FinishAndGoOn(operations, absl::OkStatus());
        });
  }

  // An earlier try may have got through, and etcd also applies the write that fills it up.
  void Inquire(size_t operations, const absl::Status& refusal) {
    call_ = client_.Call(kEtcdTransaction, leadership_.Inquiry(),
                         [this, operations, refusal](const auto& outcome) {
                           const std::optional<bool> applied =
                               leadership_.Confirm(outcome.value_or(wire::EtcdOutcome()));
                           if (applied)
                             FinishAndGoOn(operations, *applied ? absl::OkStatus() : refusal);
                         });
  }

  const std::string data_;
  const bool reads_one_moment_;
  int64_t moment_ = 0;  // The revision that scans read. Zero is the newest.
  EtcdClient client_;
  EtcdUpkeep upkeep_;
  EtcdLeadership leadership_;
  absl::Status health_;
  std::deque<Operation> queue_;
  bool busy_ = true;
  Subscription call_;
  Lifetime lifetime_;
};

}  // namespace

std::unique_ptr<Store> OpenEtcdStore(Executor& executor, EtcdOptions options) {
  return std::make_unique<EtcdStore>(executor, std::move(options));
}

}  // namespace muster::controller
