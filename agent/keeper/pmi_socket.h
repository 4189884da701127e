// Carries one rank's PMI socket to the agent and back, without looking inside. A PMI client never
// repeats a request, so its bytes are kept until the agent has answered them.
#pragma once

#include <string>

#include "agent/keeper/agent_link.h"
#include "agent/keeper/poller.h"
#include "agent/keeper/protocol.h"

namespace muster::keeper {

class PmiSocket {
 public:
  PmiSocket(AgentLink& link, Rank rank) : link_(link), rank_(rank) {}

  // Offsets go on from those of the rank's earlier processes.
  void Open(Fd socket) {
    socket_ = std::move(socket);
    answered_ += std::exchange(unanswered_, {}).size();
    unwritten_.clear();
    memo_.clear();
  }

  void Watch(Poller& poller);
  void Answer(const PmiReply& reply);
  void Resend();

  // Passes on what the rank wrote before it exited, and closes the socket.
  void Drain();

 private:
  // Returns whether it got anything.
  bool Read();
  void Write();

  AgentLink& link_;
  Rank rank_;
  Fd socket_;
  uint64_t answered_ = 0;  // The offset of `unanswered_`.
  std::string unanswered_;
  std::string unwritten_;
  std::string memo_;
};

}  // namespace muster::keeper
