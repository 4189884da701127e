#include "agent/exchange/wait_table.h"

#include <utility>

#include "common/text.h"

namespace muster::agent {

void Waiter::Answer(const absl::Status& status) {
  if (!open()) return;
  const std::shared_ptr<Waiter> self = shared_from_this();
  std::exchange(table_, nullptr)->Remove(self);
  deadline_.reset();
  on_given_up_ = nullptr;
  if (const auto reply = std::exchange(reply_, nullptr)) reply(status);
}

void Waiter::GiveUp(const absl::Status& status) {
  const std::function<void()> on_given_up = std::exchange(on_given_up_, nullptr);
  Answer(status);
  if (on_given_up) on_given_up();
}

WaitTable::~WaitTable() {
  for (const auto& [client, waiters] : waiters_) {
    for (const std::shared_ptr<Waiter>& waiter : waiters) waiter->table_ = nullptr;
  }
}

std::shared_ptr<Waiter> WaitTable::Open(ClientId client, std::optional<absl::Duration> timeout,
                                        std::function<void(const absl::Status&)> reply) {
  const auto held = waiters_.find(client);
  const size_t own = held == waiters_.end() ? 0 : held->second.size();
  if (own >= limits_.per_client || size_ >= limits_.total) {
    reply(absl::ResourceExhaustedError(
        Cat("too many requests are waiting: ", own, " of this rank and ", size_, " on its node")));
    return nullptr;
  }
  auto waiter = std::make_shared<Waiter>();
  waiter->table_ = this;
  waiter->client_ = client;
  waiter->reply_ = std::move(reply);
  if (timeout) {
    waiter->deadline_ = executor_.After(*timeout, [raw = waiter.get()] {
      raw->GiveUp(absl::DeadlineExceededError("the request timed out"));
    });
  }
  waiters_[client].insert(waiter);
  ++size_;
  return waiter;
}

void WaitTable::Remove(const std::shared_ptr<Waiter>& waiter) {
  const auto held = waiters_.find(waiter->client_);
  held->second.erase(waiter);
  if (held->second.empty()) waiters_.erase(held);
  --size_;
}

void WaitTable::Abandon(ClientId client) {
  const auto held = waiters_.find(client);
  if (held == waiters_.end()) return;
  const std::set<std::shared_ptr<Waiter>> waiters = held->second;
  for (const std::shared_ptr<Waiter>& waiter : waiters) waiter->reply_ = nullptr;
  for (const std::shared_ptr<Waiter>& waiter : waiters) waiter->GiveUp(absl::CancelledError());
}

}  // namespace muster::agent
