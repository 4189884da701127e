// The libevent loop on which a process keeps all its state. Other threads may only Post to it.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "common/base/fd.h"
#include "common/executor.h"

struct event_base;

namespace muster {

// Subscriptions must not outlive the loop.
class EventLoop final : public Executor {
 public:
  EventLoop();
  ~EventLoop() override;

  // Safe for threads.
  void Post(std::function<void()> task) override;

  [[nodiscard]] Subscription After(absl::Duration delay, std::function<void()> task) override;
  absl::Time Now() const override;

  // These call `handler` for as long as the condition holds and the result is kept.
  [[nodiscard]] Subscription OnReadable(int fd, std::function<void()> handler);
  [[nodiscard]] Subscription OnWritable(int fd, std::function<void()> handler);
  [[nodiscard]] Subscription OnSignal(int signal, std::function<void()> handler);

  // Runs until Stop, on the thread that made the loop. It may be run again.
  void Run();
  void Stop();

  // For libevent's own servers.
  event_base* base() const { return base_.get(); }

 private:
  Subscription Watch(int fd, int16_t what, const timeval* delay, std::function<void()> handler);
  // Returns whether more has been posted meanwhile.
  bool RunPosted();

  const std::thread::id thread_ = std::this_thread::get_id();
  std::unique_ptr<event_base, void (*)(event_base*)> base_;
  Fd wake_;
  Subscription on_wake_;
  bool stopping_ = false;

  std::mutex mutex_;
  std::vector<std::function<void()>> posted_;
  bool awake_ = false;  // The loop will look at `posted_` again before it sleeps.
};

}  // namespace muster
