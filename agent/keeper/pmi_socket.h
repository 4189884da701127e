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
  // Its key in `ready` is its rank.
  PmiSocket(AgentLink& link, ReadySet& ready, Rank rank)
      : link_(link), ready_(ready), rank_(rank) {}

  // Offsets go on from those of the rank's earlier processes.
  void Open(Fd socket);

  void OnReady();
  void Answer(const PmiReply& reply);
  void Resend();

  // Passes on what the rank wrote before it exited, and closes the socket.
  void Drain();

 private:
  // Returns whether it got anything.
  bool Read();
  void Write();
  void Close();
  void Rewatch();

  AgentLink& link_;
  ReadySet& ready_;
  Rank rank_;
  Fd socket_;
  uint32_t watched_ = 0;
  uint64_t answered_ = 0;  // The offset of `unanswered_`.
  std::string unanswered_;
  std::string unwritten_;
  std::string memo_;
};

}  // namespace muster::keeper
