// Finds the collective that a request or a message belongs to.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/exchange/collective.h"
#include "agent/exchange/context.h"
#include "agent/exchange/job_table.h"
#include "agent/exchange/wait_table.h"

namespace muster::agent {

class Fences {
 public:
  Fences(const ExchangeContext& context, JobTable& jobs, WaitTable& waits)
      : context_(context), jobs_(jobs), waits_(waits), peers_(waits.NewClient()) {}

  // Answers the arrival's waiter when all of `members` have entered. They must include `rank`.
  void Enter(const std::shared_ptr<JobData>& job, Rank rank, std::vector<local::Members> members,
             Arrival arrival);

  void Receive(const wire::Peer& from, wire::PeerMessage message);

  void NoteExit(const JobData& job, Rank rank);
  void NoteLinkLost(const std::string& node);
  void NoteNodesLost();
  void NoteJobRemoved(const JobData& job);

 private:
  struct Held {
    std::shared_ptr<Collective> collective;
    Subscription removal;
  };

  absl::StatusOr<std::shared_ptr<Collective>> Open(Signature signature);
  void Deliver(Collective& collective, const wire::Peer& from, wire::PeerMessage& message);
  void Refuse(const wire::Peer& to, const wire::Signature& signature, const absl::Status& status);

  const ExchangeContext& context_;
  JobTable& jobs_;
  WaitTable& waits_;
  const ClientId peers_;  // For messages that come before their job does.
  std::map<std::string, Held> collectives_;
};

}  // namespace muster::agent
