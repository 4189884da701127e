// The PMI front end for one rank: the order in which its requests are served. It does no I/O, since
// the keeper carries the bytes.
//
// The keeper holds a request until it is answered, so that the next agent can serve it. That is one
// request at a time, unless a client's threads send another while one waits.
#pragma once

#include "agent/local/pmi_commands.h"

namespace muster::agent {

class PmiSession {
 public:
  // Sends `reply`, which may be empty, and says that the rank's bytes before `answered` are done.
  using Answer = std::function<void(uint64_t answered, std::string_view reply)>;

  PmiSession(Scheduler& scheduler, Exchange& exchange, JobHost& host, Rank rank, Answer answer)
      : scheduler_(scheduler),
        host_(host),
        rank_(rank),
        answer_(std::move(answer)),
        commands_(exchange, host, rank) {}

  // `offset` is the position of `bytes` in all that the rank has written.
  void Receive(uint64_t offset, std::string_view bytes);

 private:
  void ServeRequests();
  // `end` is the offset after the request.
  void Finish(uint64_t end, std::string_view reply);

  Scheduler& scheduler_;
  JobHost& host_;
  const Rank rank_;
  Answer answer_;
  std::string unanswered_;
  uint64_t answered_ = 0;     // The offset of `unanswered_`.
  uint64_t served_ = 0;       // Above that while a request waits.
  bool from_thread_ = false;  // That request is one which others may overtake.
  Subscription resume_;
  PmiCommands commands_;
};

}  // namespace muster::agent
