// Time and deferred work, as core logic sees them. The event loop provides this in the product,
// and a simulated clock in tests.
#pragma once

#include <absl/time/time.h>

#include <functional>
#include <memory>
#include <utility>

namespace muster {

// Stands for something that is registered somewhere, and undoes that when it is destroyed or reset.
// It may be destroyed from within the callback that it stands for.
using Subscription = std::shared_ptr<void>;

class Executor {
 public:
  virtual ~Executor() = default;

  // Runs `task` after the current one has returned. Tasks run in the order they were posted.
  virtual void Post(std::function<void()> task) = 0;

  // Runs `task` once, after `delay`, unless the result is dropped first.
  [[nodiscard]] virtual Subscription After(absl::Duration delay, std::function<void()> task) = 0;

  // The time of day, for records. Delays do not depend on it.
  virtual absl::Time Now() const = 0;
};

// The one way to write a callback that may outlive the object that it refers to. The object has a
// Lifetime as a member, and passes each such callback through it. Once the object is destroyed, the
// callback does nothing. A callback needs none of this if the object holds its Subscription.
//
// Other threads may call Post while the object lives, if the executor allows that.
class Lifetime {
 public:
  explicit Lifetime(Executor& executor) : executor_(std::make_shared<Executor*>(&executor)) {}

  // The result returns whether it has run `callback`.
  auto Guard(auto callback) const {
    return [alive = std::weak_ptr(executor_),
            callback = std::move(callback)](auto&&... arguments) mutable {
      if (alive.expired()) return false;
      callback(std::forward<decltype(arguments)>(arguments)...);
      return true;
    };
  }

  void Post(std::function<void()> task) const { (*executor_)->Post(Guard(std::move(task))); }

  // Runs `callback` when the result is dropped.
  [[nodiscard]] Subscription WhenDropped(std::function<void()> callback) const {
    return {nullptr, Guard([callback = std::move(callback)](void* /*none*/) { callback(); })};
  }

 private:
  const std::shared_ptr<Executor*> executor_;
};

}  // namespace muster
