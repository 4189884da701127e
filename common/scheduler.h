// Time and deferred work, as core logic sees them. The event loop provides this in the product,
// and a simulated clock in tests.
#pragma once

#include <absl/time/time.h>

#include <functional>
#include <memory>

namespace muster {

// Stands for something that is registered somewhere, and undoes that when it is destroyed or reset.
// It may be destroyed from within the callback that it stands for.
using Subscription = std::shared_ptr<void>;

class Scheduler {
 public:
  virtual ~Scheduler() = default;

  // Runs `task` after the current one has returned. Tasks run in the order they were posted.
  virtual void Post(std::function<void()> task) = 0;

  // Runs `task` once, after `delay`, unless the result is dropped first.
  [[nodiscard]] virtual Subscription After(absl::Duration delay, std::function<void()> task) = 0;

  // The time of day, for records. Delays do not depend on it.
  virtual absl::Time Now() const = 0;
};

// Posts tasks that do not run if this object has been destroyed by then. Post is as safe for
// threads as the scheduler's own.
class ScopedTasks {
 public:
  // May outlive the object, and then posts nothing.
  class Poster {
   public:
    explicit Poster(std::weak_ptr<Scheduler*> scheduler) : scheduler_(std::move(scheduler)) {}

    void Post(std::function<void()> task) const {
      const std::shared_ptr<Scheduler*> scheduler = scheduler_.lock();
      if (!scheduler) return;
      (*scheduler)->Post([alive = scheduler_, task = std::move(task)] {
        if (!alive.expired()) task();
      });
    }

   private:
    std::weak_ptr<Scheduler*> scheduler_;
  };

  explicit ScopedTasks(Scheduler& scheduler)
      : scheduler_(std::make_shared<Scheduler*>(&scheduler)) {}

  void Post(std::function<void()> task) const { poster().Post(std::move(task)); }
  Poster poster() const { return Poster(scheduler_); }

 private:
  const std::shared_ptr<Scheduler*> scheduler_;
};

}  // namespace muster
