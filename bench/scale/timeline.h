// Many processes, each as if it had a core of its own. They run in turn on this one, and a task
// moves its process's clock on by the time that it really takes.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <vector>

#include "bench/scale/heap.h"
#include "common/executor.h"

namespace muster::scale {

class Process;

class Timeline {
 public:
  void Add(Process& process, absl::Time due, std::function<void()> task);

  // Until the condition holds.
  void Run(const std::function<bool()>& done);

 private:
  struct Event {
    absl::Time due;
    uint64_t number;
    Process* process;
    std::function<void()> task;
  };
  static bool IsLater(const Event& a, const Event& b) {
    return std::tie(a.due, a.number) > std::tie(b.due, b.number);
  }

  std::vector<Event> events_;  // A heap.
  uint64_t added_ = 0;
};

class Process final : public Executor {
 public:
  explicit Process(Timeline& timeline) : timeline_(timeline) {}

  void Post(std::function<void()> task) override { At(Now(), std::move(task)); }
  Subscription After(absl::Duration delay, std::function<void()> task) override;
  absl::Time Now() const override;

  // It runs then, or when the process has finished what came earlier.
  void At(absl::Time due, std::function<void()> task) {
    timeline_.Add(*this, due, std::move(task));
  }

  // For work that is not done here, such as a system call.
  void Charge(absl::Duration cost) {
    charged_ += cost;
    now_ += cost;
  }

  absl::Duration computed() const { return computed_; }
  absl::Duration charged() const { return charged_; }
  Heap& heap() { return heap_; }

 private:
  friend class Timeline;
  using Clock = std::chrono::steady_clock;

  void Run(absl::Time due, const std::function<void()>& task);

  Timeline& timeline_;
  absl::Time now_ = absl::UnixEpoch();  // Without the task that is running.
  std::optional<Clock::time_point> running_since_;
  absl::Duration computed_;
  absl::Duration charged_;
  Heap heap_;
};

}  // namespace muster::scale
