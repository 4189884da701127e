#include "bench/scale/timeline.h"

#include <algorithm>

namespace muster::scale {

void Timeline::Add(Process& process, absl::Time due, std::function<void()> task) {
  const AllocatingFor nobody(nullptr);
  events_.push_back({due, ++added_, &process, std::move(task)});
  std::push_heap(events_.begin(), events_.end(), IsLater);
}

void Timeline::Run(const std::function<bool()>& done) {
  while (!done()) {
    std::pop_heap(events_.begin(), events_.end(), IsLater);
    const Event event = std::move(events_.back());
    events_.pop_back();
    event.process->Run(event.due, event.task);
  }
}

// An event loop forgets a timer that is cancelled, so what the timeline keeps of one is not
// counted.
Subscription Process::After(absl::Duration delay, std::function<void()> task) {
  const AllocatingFor nobody(nullptr);
  const auto timer = std::make_shared<std::function<void()>>(std::move(task));
  At(Now() + delay, [wanted = std::weak_ptr(timer)] {
    if (const auto due = wanted.lock()) (*due)();
  });
  return timer;
}

absl::Time Process::Now() const {
  return running_since_ ? now_ + absl::FromChrono(Clock::now() - *running_since_) : now_;
}

void Process::Run(absl::Time due, const std::function<void()>& task) {
  const AllocatingFor self(&heap_);
  now_ = std::max(now_, due);
  running_since_ = Clock::now();
  task();
  const absl::Duration taken = absl::FromChrono(Clock::now() - *std::exchange(running_since_, {}));
  computed_ += taken;
  now_ += taken;
}

}  // namespace muster::scale
