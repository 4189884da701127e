#include "controller/names/reply_cache.h"

#include "controller/store/keys.h"

namespace muster::controller {
namespace {

// Callers ask again within a second of a controller's return.
constexpr size_t kMaxReceipts = 2048;
constexpr size_t kMaxReceiptBytes = 64 << 20;

}  // namespace

void ReplyCache::Load(Store& store, Store::Committed done) {
  ScanRecords<wire::ReceiptRecord>(store, Store::Range::Under(keys::kReceipts),
                                   [this, done = std::move(done)](auto stored) {
                                     if (!stored.ok()) return done(stored.status());
                                     for (wire::ReceiptRecord& receipt : *stored)
                                       Keep(std::move(receipt));
                                     done(absl::OkStatus());
                                   });
}

const wire::ReceiptRecord* ReplyCache::Find(const std::string& request) const {
  const auto found = by_request_.find(request);
  return found == by_request_.end() ? nullptr : found->second;
}

void ReplyCache::Keep(wire::ReceiptRecord receipt) {
  const wire::ReceiptRecord& kept = replies_.emplace_back(std::move(receipt));
  by_request_[kept.request()] = &kept;
  bytes_ += kept.ByteSizeLong();
}

void ReplyCache::Add(const std::string& request, const std::vector<v1::Entry>& entries,
                     std::vector<Store::Write>& writes) {
  wire::ReceiptRecord receipt;
  receipt.set_number(replies_.empty() ? 0 : replies_.back().number() + 1);
  receipt.set_request(request);
  receipt.mutable_entries()->Add(entries.begin(), entries.end());
  writes.push_back(
      {keys::Numbered(keys::kReceipts, receipt.number()), receipt.SerializeAsString()});
  Keep(std::move(receipt));
  for (; replies_.size() > kMaxReceipts || bytes_ > kMaxReceiptBytes; replies_.pop_front()) {
    const wire::ReceiptRecord& oldest = replies_.front();
    writes.push_back({keys::Numbered(keys::kReceipts, oldest.number()), std::nullopt});
    bytes_ -= oldest.ByteSizeLong();
    if (Find(oldest.request()) == &oldest) Forget(oldest.request());
  }
}

}  // namespace muster::controller
