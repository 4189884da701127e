// The PMI front end for one rank: the order in which its requests are served. It does no I/O, since
// the keeper carries the bytes.
//
// The keeper holds the latest request until it is answered, so that the next agent can serve it.
// Earlier ones that have no answer yet are *parked* in a memo, which the keeper holds too. Those
// are the first blocks of a spawn, and a thread's request that another thread's has overtaken.
#pragma once

#include "agent/local/pmi_commands.h"

namespace muster::agent {

class PmiSession {
 public:
  // Sends `reply`, which may be empty, and says that the rank's bytes before `answered` are done.
  using Answer =
      std::function<void(uint64_t answered, std::string_view reply, std::string_view memo)>;

  PmiSession(Executor& executor, Exchange& exchange, JobHost& host, Rank rank, Answer answer)
      : executor_(executor),
        host_(host),
        rank_(rank),
        answer_(std::move(answer)),
        commands_(exchange, host, rank) {}

  // `offset` is the position of `bytes` in all that the rank has written.
  void Receive(uint64_t offset, std::string_view bytes, std::string_view memo);

 private:
  struct Parked {
    uint64_t end = 0;
    std::string text;
    static auto Fields(auto& m) { return std::tie(m.end, m.text); }
  };

  void ServeRequests();
  void Serve(const pmi::Request& request, uint64_t end);
  void ParkLatest();
  // `end` is the offset after the request.
  void Finish(uint64_t end, std::string_view reply);

  Executor& executor_;
  JobHost& host_;
  const Rank rank_;
  Answer answer_;
  std::string unanswered_;
  uint64_t answered_ = 0;     // The offset of `unanswered_`.
  uint64_t served_ = 0;       // Above that while a request waits.
  bool from_thread_ = false;  // That request is one which others may overtake.
  std::vector<Parked> parked_;
  Subscription resume_;
  PmiCommands commands_;
};

}  // namespace muster::agent
