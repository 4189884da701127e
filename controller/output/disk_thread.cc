#include "controller/output/disk_thread.h"

namespace muster::controller {

DiskThread::~DiskThread() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  wake_.notify_one();
  thread_.join();
}

void DiskThread::Run(std::function<absl::Status()> work, Store::Committed done) {
  std::unique_lock lock(mutex_);
  queue_.emplace_back(std::move(work), std::move(done));
  lock.unlock();
  wake_.notify_one();
}

void DiskThread::Work() {
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    auto next = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    tasks_.Post([done = std::move(next.second), status = next.first()] { done(status); });
  }
}

}  // namespace muster::controller
