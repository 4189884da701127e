// Sends this process's stdin to a job, one block at a time: the next is read only when the last is
// in the rank's pipe.
#pragma once

#include <string>

#include "common/event_loop.h"
#include "common/rpc/stream.h"

namespace muster::cli {

class InputSender {
 public:
  InputSender(EventLoop& loop, rpc::Channel& channel, uint64_t job_id, uint64_t offset = 0);

 private:
  void AwaitInput();
  void Read();
  void Send(std::string data, bool last);

  EventLoop& loop_;
  rpc::Channel& channel_;
  const uint64_t job_id_;
  const bool pollable_;
  Fd own_;  // Stdin opened again, where that gives a description that we may make non-blocking.
  uint64_t offset_;
  Subscription waiting_;
  rpc::ScopedStream call_;
};

}  // namespace muster::cli
