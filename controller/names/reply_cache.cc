#include "controller/names/reply_cache.h"

#include "controller/store/keys.h"

namespace muster::controller {
namespace {

// Callers ask again within a second of a controller's return.
constexpr size_t kMaxReplies = 2048;
constexpr size_t kMaxReplyBytes = 64 << 20;

}  // namespace

void ReplyCache::Load(Store& store, Store::Committed done) {
  LoadRecords<wire::CachedReply>(store, keys::kReplies, std::bind_front(&ReplyCache::Keep, this),
                                 std::move(done));
}

const wire::CachedReply* ReplyCache::Find(const std::string& request) const {
  const auto found = by_request_.find(request);
  return found == by_request_.end() ? nullptr : found->second;
}

void ReplyCache::Keep(wire::CachedReply reply) {
  const wire::CachedReply& kept = replies_.emplace_back(std::move(reply));
  by_request_[kept.request()] = &kept;
  bytes_ += kept.ByteSizeLong();
}

void ReplyCache::Add(const std::string& request, const std::vector<v1::Entry>& entries,
                     std::vector<Store::Write>& writes) {
  wire::CachedReply reply;
  reply.set_number(replies_.empty() ? 0 : replies_.back().number() + 1);
  reply.set_request(request);
  reply.mutable_entries()->Add(entries.begin(), entries.end());
  writes.push_back({keys::Numbered(keys::kReplies, reply.number()), reply.SerializeAsString()});
  Keep(std::move(reply));
  for (; replies_.size() > kMaxReplies || bytes_ > kMaxReplyBytes; replies_.pop_front()) {
    const wire::CachedReply& oldest = replies_.front();
    writes.push_back({keys::Numbered(keys::kReplies, oldest.number()), std::nullopt});
    bytes_ -= oldest.ByteSizeLong();
    if (Find(oldest.request()) == &oldest) Forget(oldest.request());
  }
}

}  // namespace muster::controller
