// Sends this process's stdin to a job, one block at a time: the next is read only when the last is
// in the rank's pipe.
//
// The first block of a file, pipe or socket is only looked at, and is taken as far as the rank
// reads it. So a job that reads nothing leaves the input to the script around it.
#pragma once

#include <functional>
#include <string>

#include "cli/client/client.h"
#include "muster/v1/jobs.pb.h"

namespace muster::cli {

class InputSender {
 public:
  // `on_change` runs when either of the two states below may have changed.
  InputSender(
      Client& client, uint64_t job_id, uint64_t offset = 0,
      std::function<void()> on_change = [] {});

  // Leaving now could let the next reader see what the rank has read.
  bool has_lent() const { return has_lent_; }
  bool is_closed() const { return is_closed_; }

  void Resize(const v1::OutputFormat::Terminal& size);

 private:
  void AwaitInput();
  int fd() const { return own_ ? own_.get() : STDIN_FILENO; }
  std::string Peek() const;
  void Read();
  void Send(v1::WriteStdinRequest request);
  void OnAnswer(const absl::StatusOr<v1::WriteStdinResponse>& response);

  Client& client_;
  EventLoop& loop_;
  const uint64_t job_id_;
  const std::function<void()> on_change_;
  const bool pollable_;
  Fd own_;  // Stdin opened again, where that gives a description that we may make non-blocking.
  uint64_t offset_;
  bool has_lent_ = false;
  bool is_closed_ = false;
  std::optional<v1::OutputFormat::Terminal> unsent_size_;
  Subscription waiting_;  // Null while a call is under way.
  Subscription call_;
};

}  // namespace muster::cli
