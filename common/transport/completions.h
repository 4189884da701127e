// A completion queue of gRPC's, whose completions run on the loop.
#pragma once

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>

#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "common/event_loop.h"

namespace muster::transport {

// What the queue hands back. It is run on the loop, and deleted.
using Completion = std::function<void(bool ok)>;

inline void* Tag(Completion completion) { return new Completion(std::move(completion)); }

class Completions {
 public:
  // A thread waits on the queue from now on.
  Completions(EventLoop& loop, std::unique_ptr<grpc::CompletionQueue> queue);

  grpc::CompletionQueue* queue() const { return queue_.get(); }

  // For an operation that gRPC mostly finishes on the spot, as it does a write. Its completion then
  // goes straight to the loop, which saves waking the thread and being woken by it.
  void Begin(const std::function<void()>& operation);

  // For a server with many callers. The thread no longer takes a busy core from the loop, or from
  // anyone, at each packet, and so finds several at a time.
  void PreferThroughput();

  // Nothing is posted afterwards.
  void Stop();

 private:
  void Post(void* tag, bool ok);

  EventLoop& loop_;
  const std::unique_ptr<grpc::CompletionQueue> queue_;
  std::optional<grpc::Alarm> stop_;
  std::thread thread_;
};

}  // namespace muster::transport
