// The simulated clock, the one source of chance, and the record of what has gone wrong.
#pragma once

#include <deque>
#include <iostream>
#include <random>
#include <string>

#include "common/base/hash.h"
#include "common/text.h"
#include "tests/support/fake_executor.h"

namespace muster::sim {

// The executor of one process. Nothing of it runs once it has been killed.
class Life final : public Executor {
 public:
  Life(Executor& clock, std::string host) : clock_(clock), host_(std::move(host)) {}

  void Post(std::function<void()> task) override { clock_.Post(WhileAlive(std::move(task))); }
  Subscription After(absl::Duration delay, std::function<void()> task) override {
    return clock_.After(delay, WhileAlive(std::move(task)));
  }
  absl::Time Now() const override { return clock_.Now(); }

  const std::string& host() const { return host_; }
  bool alive() const { return alive_; }
  void Kill() { alive_ = false; }

 private:
  std::function<void()> WhileAlive(std::function<void()> task) {
    return [this, task = std::move(task)] {
      if (alive_) task();
    };
  }

  Executor& clock_;
  const std::string host_;
  bool alive_ = true;
};

class World {
 public:
  World(uint64_t seed, bool narrate) : random_(seed), narrate_(narrate) {}

  // The standard's distributions differ between libraries, and a seed must not.
  uint32_t Below(size_t limit) { return random_() % limit; }
  bool OneIn(size_t times) { return Below(times) == 0; }
  // Mostly far shorter than `longest`.
  absl::Duration UpTo(absl::Duration longest) {
    const int scale = 1 << Below(8);
    return longest * (1 + Below(1000)) / 1000 / scale;
  }

  Life& Start(const std::string& host) { return lives_.emplace_back(clock, host); }
  void Later(absl::Duration delay, std::function<void()> task) {
    timers_.push_back(clock.After(delay, std::move(task)));
  }

  void Note(const auto&... parts) {
    const std::string line = Cat(absl::FormatDuration(clock.Now() - start_), " ", parts...);
    digest_ = StableHash(line, digest_);
    if (narrate_) std::cerr << line << '\n';
  }
  void Expect(bool condition, const auto&... otherwise) {
    if (condition || !violation_.empty()) return;
    violation_ = Cat(otherwise...);
    Note("VIOLATION: ", violation_);
  }

  // Of all that has been noted, and when.
  uint64_t digest() const { return digest_; }
  const std::string& violation() const { return violation_; }

  test::FakeExecutor clock;

 private:
  std::deque<Life> lives_;
  const absl::Time start_ = clock.Now();
  std::mt19937_64 random_;
  const bool narrate_;
  std::vector<Subscription> timers_;
  uint64_t digest_ = 0;
  std::string violation_;
};

// Delays what passes through it, and keeps its order.
class Lane {
 public:
  void Pass(World& world, absl::Duration longest, std::function<void()> task) {
    free_at_ = std::max(free_at_, world.clock.Now() + world.UpTo(longest));
    world.Later(free_at_ - world.clock.Now(), std::move(task));
  }

 private:
  absl::Time free_at_;
};

}  // namespace muster::sim
