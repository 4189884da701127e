#include "controller/output/disk_thread.h"

namespace muster::controller {

DiskThread::~DiskThread() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  wake_.notify_one();
  thread_.join();
}

void DiskThread::Run(Work work) {
  std::unique_lock lock(mutex_);
  queue_.push_back(std::move(work));
  lock.unlock();
  wake_.notify_one();
}

void DiskThread::Serve() {
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    if (queue_.empty()) return;
    const Work next = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    lifetime_.Post(next());
  }
}

}  // namespace muster::controller
