// Reads the stdout and stderr of a job's ranks, and keeps every byte until it is acknowledged.
// While too much is unacknowledged it reads nothing, which makes the ranks wait for their reader.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "agent/keeper/agent_link.h"
#include "agent/keeper/poller.h"
#include "common/base/ids.h"

namespace muster::keeper {

class OutputPipes {
 public:
  explicit OutputPipes(AgentLink& link) : link_(link) {}

  void Add(Rank rank, Fd output, Fd errors);
  void Watch(Poller& poller);

  void Acknowledge(uint64_t sequence);
  void Resend();

  // Whether any process still has a pipe open for writing.
  bool HasWriters() const;

  // From now on a pipe ends with what it holds, even if some stranger keeps it open.
  void StopWaitingForWriters();

  // Every pipe has ended and all its bytes are acknowledged.
  bool delivered() const { return open_pipes_ == 0 && kept_.empty(); }

 private:
  struct Pipe {
    Fd fd;
    Rank rank;
    bool is_stderr;
    size_t bytes_left = SIZE_MAX;
  };

  bool HasRoom() const;
  void Read(size_t index);
  void Close(Pipe& pipe);

  AgentLink& link_;
  std::vector<Pipe> pipes_;
  size_t open_pipes_ = 0;
  size_t next_turn_ = 0;  // The pipe that is asked first, so that none starves when room is short.
  std::vector<char> buffer_;

  std::deque<std::string> kept_;  // Frames, the first of which has the number `first_kept_`.
  uint64_t first_kept_ = 0;
  size_t kept_bytes_ = 0;
};

}  // namespace muster::keeper
