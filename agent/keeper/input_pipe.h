// Writes a job's standard input into a rank's pipe, each byte once.
#pragma once

#include <string>

#include "agent/keeper/agent_link.h"
#include "agent/keeper/poller.h"
#include "agent/keeper/protocol.h"

namespace muster::keeper {

class InputPipe {
 public:
  explicit InputPipe(AgentLink& link) : link_(link) {}

  // Data may arrive before the rank has started.
  void Open(Fd pipe) { pipe_ = std::move(pipe); }
  void Watch(Poller& poller);

  // Answered by StdinTaken once it is all in the pipe. The sender waits for that before it sends
  // more, which bounds what is held here.
  void Accept(const StdinData& data);

  void Close();

 private:
  void Write();
  void Report();

  AgentLink& link_;
  Fd pipe_;
  uint64_t written_ = 0;
  std::string unwritten_;
  bool ends_ = false;  // The input ends after `unwritten_`.
  bool closed_ = false;
  bool report_owed_ = false;
};

}  // namespace muster::keeper
