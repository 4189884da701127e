// Sends this process's stdin to a job, one block at a time: the next is read only when the last is
// in the rank's pipe.
#pragma once

#include <string>

#include "cli/client.h"

namespace muster::cli {

class InputSender {
 public:
  InputSender(Client& client, uint64_t job_id, uint64_t offset = 0);

 private:
  void AwaitInput();
  void Read();
  void Send(std::string data, bool last);

  Client& client_;
  EventLoop& loop_;
  const uint64_t job_id_;
  const bool pollable_;
  Fd own_;  // Stdin opened again, where that gives a description that we may make non-blocking.
  uint64_t offset_;
  Subscription waiting_;
  Subscription call_;
};

}  // namespace muster::cli
