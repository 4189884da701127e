// Lets a thread sleep, for a limited time, until something has happened again.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>

namespace muster::shim {

class EventCount {
 public:
  uint32_t count() const { return count_; }

  void Advance() {
    ++count_;
    syscall(SYS_futex, &count_, FUTEX_WAKE_PRIVATE, INT_MAX);
  }

  // It may return early. The `limit` is under a second.
  void AwaitChangeFrom(uint32_t count, std::chrono::nanoseconds limit) {
    const timespec time{.tv_nsec = limit.count()};
    syscall(SYS_futex, &count_, FUTEX_WAIT_PRIVATE, count, &time);
  }

 private:
  std::atomic<uint32_t> count_ = 0;
};

}  // namespace muster::shim
