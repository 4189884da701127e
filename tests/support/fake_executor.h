// A executor whose time passes only when a test says so.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <utility>

#include "common/executor.h"

namespace muster::test {

class FakeExecutor final : public Executor {
 public:
  ~FakeExecutor() override {
    while (!posted_.empty()) std::exchange(posted_, {});
  }

  void Post(std::function<void()> task) override { posted_.push_back(std::move(task)); }

  Subscription After(absl::Duration delay, std::function<void()> task) override {
    auto shared = std::make_shared<std::function<void()>>(std::move(task));
    timers_.emplace(now_ + std::max(delay, absl::ZeroDuration()), shared);
    return shared;
  }

  // Lets `turns` rounds of posted tasks go first, to act in the middle of an exchange.
  void PostAfterTasks(size_t turns, std::function<void()> task) {
    if (turns == 0) return Post(std::move(task));
    Post([this, turns, task = std::move(task)] { PostAfterTasks(turns - 1, task); });
  }

  absl::Time Now() const override { return now_; }

  // Runs all that is due up to `duration` from now.
  void Run(absl::Duration duration = absl::ZeroDuration()) {
    const absl::Time end = now_ + duration;
    while (true) {
      for (; !posted_.empty(); posted_.pop_front()) std::exchange(posted_.front(), nullptr)();
      if (timers_.empty() || timers_.begin()->first > end) break;
      const auto timer = timers_.extract(timers_.begin());
      now_ = timer.key();
      if (const auto task = timer.mapped().lock()) (*task)();
    }
    now_ = end;
  }

 private:
  absl::Time now_ = absl::FromUnixSeconds(1'000'000'000);
  std::deque<std::function<void()>> posted_;
  std::multimap<absl::Time, std::weak_ptr<std::function<void()>>> timers_;
};

}  // namespace muster::test
