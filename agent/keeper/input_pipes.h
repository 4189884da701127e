// Writes a job's standard input into the pipes of the ranks that take it, each byte once.
#pragma once

#include <sys/ioctl.h>

#include <string>
#include <vector>

#include "agent/keeper/agent_link.h"
#include "agent/keeper/poller.h"
#include "agent/keeper/protocol.h"
#include "agent/keeper/stragglers.h"

namespace muster::keeper {

class InputPipes {
 public:
  explicit InputPipes(AgentLink& link) : link_(link) {}

  // Or the master of a terminal.
  void Add(Fd pipe);
  // Also of those that have been closed.
  const std::set<FileId>& ids() const { return ids_; }
  // All ranks have started. Data may arrive before that.
  void Start();
  void Watch(Poller& poller);
  // Answered by StdinTaken once it is in every pipe that is still read. The sender waits for that
  // before it sends more, which bounds what is held here.
  void Accept(const StdinData& data);
  void Close();

 private:
  struct Pipe {
    Fd fd;
    size_t written = 0;  // Of `block_`.
  };

  void Write();
  bool AwaitsReader();
  void Report();

  AgentLink& link_;
  std::vector<Pipe> pipes_;
  std::set<FileId> ids_;
  uint64_t offset_ = 0;  // Of `block_`.
  std::string block_;
  bool ends_ = false;  // The input ends after `block_`.
  // The pipe holds one page until its first bytes have been read, so that room in it is news of
  // that.
  enum class FirstRead { kUnwatched, kWanted, kAwaited } first_read_ = FirstRead::kUnwatched;
  int usual_pipe_bytes_ = 0;
  winsize size_{};  // For a terminal, unless it is empty.
  bool started_ = false;
  bool closed_ = false;
  bool report_owed_ = false;
};

}  // namespace muster::keeper
