#include "common/transport/completions.h"

#include <grpc/grpc.h>
#include <pthread.h>

namespace muster::transport {

Completions::Completions(EventLoop& loop, std::unique_ptr<grpc::CompletionQueue> queue)
    : loop_(loop), queue_(std::move(queue)), thread_([this] {
        void* tag = nullptr;
        bool ok = false;
        while (queue_->Next(&tag, &ok) && tag != &stop_) Post(tag, ok);
      }) {}

void Completions::Post(void* tag, bool ok) {
  loop_.Post([completion = std::shared_ptr<Completion>(static_cast<Completion*>(tag)), ok] {
    (*completion)(ok);
  });
}

// This is the first half of CompletionQueue::DoThenAsyncNext. The second would poll.
void Completions::Begin(const std::function<void()>& operation) {
  if (stop_) return operation();
  grpc_completion_queue_thread_local_cache_init(queue_->cq());
  operation();
  void* tag = nullptr;
  int succeeded = 0;
  if (grpc_completion_queue_thread_local_cache_flush(queue_->cq(), &tag, &succeeded) == 0) return;
  bool ok = succeeded != 0;
  if (static_cast<grpc::internal::CompletionQueueTag*>(tag)->FinalizeResult(&tag, &ok))
    Post(tag, ok);
}

void Completions::PreferThroughput() {
  const sched_param none{};
  pthread_setschedparam(thread_.native_handle(), SCHED_BATCH, &none);
}

void Completions::Stop() {
  stop_.emplace().Set(queue_.get(), gpr_inf_past(GPR_CLOCK_MONOTONIC), &stop_);
  thread_.join();
}

}  // namespace muster::transport
