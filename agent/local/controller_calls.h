// Ranks' requests that only the controller can answer. Each is a call of its own, with no deadline:
// an accept may wait for hours. It is made again while the controller is away, and is cancelled
// when its waiter is given up.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "agent/exchange/job_data.h"
#include "agent/exchange/wait_table.h"
#include "common/rpc/stream.h"
#include "muster/internal/v1/ranks.pb.h"

namespace muster::agent {

class ControllerCalls {
 public:
  using Then = std::function<void(const wire::AskResponse&)>;

  ControllerCalls(Executor& executor, std::function<rpc::Channel&()> channel)
      : executor_(executor), channel_(std::move(channel)) {}

  // A failure goes to `waiter`, which may be null if there was no room for it. After a success it
  // is `then`'s to answer. `id` tells this request of the rank's from its others.
  void Ask(const JobData& job, Rank rank, const std::string& id, wire::AskRequest request,
           const std::shared_ptr<Waiter>& waiter, Then then);

 private:
  struct Call {
    wire::AskRequest request;
    std::shared_ptr<Waiter> waiter;
    Then then;
    rpc::ScopedStream stream;
    Subscription retry;
  };

  void Send(Call& call);

  Executor& executor_;
  std::function<rpc::Channel&()> channel_;
  std::map<const Waiter*, Call> calls_;
};

}  // namespace muster::agent
