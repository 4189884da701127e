// A thread that waits for the disk, so that the loop does not.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "common/executor.h"

namespace muster::controller {

class DiskThread {
 public:
  // The loop's Post must be safe for threads.
  explicit DiskThread(Executor& loop) : lifetime_(loop) {}
  // Finishes the work that has been asked for.
  ~DiskThread();

  // Work is done in order. What it returns runs on the loop, unless this object has been destroyed.
  using Work = std::function<std::function<void()>()>;
  void Run(Work work);

 private:
  void Serve();

  Lifetime lifetime_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Work> queue_;
  bool stopping_ = false;
  std::thread thread_{[this] { Serve(); }};
};

}  // namespace muster::controller
