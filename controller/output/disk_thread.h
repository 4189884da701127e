// A thread that waits for the disk, so that the loop does not.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "common/scheduler.h"
#include "controller/store/store.h"

namespace muster::controller {

class DiskThread {
 public:
  // The loop's Post must be safe for threads.
  explicit DiskThread(Scheduler& loop) : tasks_(loop) {}
  // Finishes the work that is under way, and drops the rest.
  ~DiskThread();

  // Work is done in order. `done` runs on the loop, and not at all once this object is destroyed.
  void Run(std::function<absl::Status()> work, Store::Committed done);

 private:
  void Work();

  ScopedTasks tasks_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::pair<std::function<absl::Status()>, Store::Committed>> queue_;
  bool stopping_ = false;
  std::thread thread_{[this] { Work(); }};
};

}  // namespace muster::controller
