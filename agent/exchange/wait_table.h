// Every request that cannot be answered at once has a place here. That is what bounds them, and
// what makes sure that each is answered exactly once.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "common/executor.h"

namespace muster::agent {

// A connection of a rank, or anything else whose requests end together.
enum class ClientId : uint64_t {};

class WaitTable;

class Waiter : public std::enable_shared_from_this<Waiter> {
 public:
  // Does nothing the second time.
  void Answer(const absl::Status& status);

  bool open() const { return table_ != nullptr; }

  // Whoever holds the waiter learns here that its time ran out or its client went away. It
  // replaces the handler of an earlier holder.
  void OnGivenUp(std::function<void()> handler) { on_given_up_ = std::move(handler); }

 private:
  friend class WaitTable;

  void GiveUp(const absl::Status& status);

  WaitTable* table_ = nullptr;
  ClientId client_{};
  std::function<void(const absl::Status&)> reply_;
  std::function<void()> on_given_up_;
  Subscription deadline_;
};

class WaitTable {
 public:
  struct Limits {
    // A rank may ask for all its peers at once, in a job of some size.
    size_t per_client = 1 << 16;
    size_t total = 1 << 19;
  };

  WaitTable(Executor& executor, Limits limits) : executor_(executor), limits_(limits) {}
  ~WaitTable();

  ClientId NewClient() { return ClientId{++last_client_}; }

  // `reply` runs once: with the answer, with DEADLINE_EXCEEDED after `timeout`, or right now with
  // RESOURCE_EXHAUSTED if the table is full, in which case the result is null.
  std::shared_ptr<Waiter> Open(ClientId client, std::optional<absl::Duration> timeout,
                               std::function<void(const absl::Status&)> reply);

  // Gives up on all of a client's requests without replying.
  void Abandon(ClientId client);

  size_t size() const { return size_; }

 private:
  friend class Waiter;

  void Remove(const std::shared_ptr<Waiter>& waiter);

  Executor& executor_;
  Limits limits_;
  std::map<ClientId, std::set<std::shared_ptr<Waiter>>> waiters_;
  size_t size_ = 0;
  uint64_t last_client_ = 0;
};

}  // namespace muster::agent
