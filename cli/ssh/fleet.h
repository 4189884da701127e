// Agents that a controller has started itself, over ssh, and that last as long as it does.
//
// Each gets its certificate on its stdin, so no secret is in a file or a command line, and ends
// when that stdin does, however the controller has gone. The ranks of a command end with it. Those
// of a service stay with their keepers, for the agents that the service starts next.
#pragma once

#include <map>

#include "agent/topology.h"
#include "cli/settings.h"
#include "common/backoff.h"
#include "common/event_loop.h"
#include "controller/controller.h"

namespace muster::cli {

struct FleetOptions {
  std::vector<v1::Host> hosts;  // Each once.
  SshFlags ssh;
  agent::Detail detail = agent::Detail::kDevices;
  bool logs_in = true;
  std::string service_id;  // Empty for a command. The same whenever a service is started again.
  bool resumes = false;    // A host that does not answer must not cost the others their jobs.
};

// Those that a job needs an agent on.
std::vector<v1::Host> HostsNamedIn(const v1::JobSpec& spec);
// Each host of the list once, with its slots added up.
std::vector<v1::Host> MergeHosts(const std::vector<v1::Host>& list);

class Fleet {
 public:
  Fleet(EventLoop& loop, controller::Controller& controller, FleetOptions options);
  // Waits a moment for the agents to have cleaned up.
  ~Fleet();

  // Runs the loop until every agent has registered. A failure names a host, and says why.
  absl::Status Start();
  // Starts one more, and does not wait for it.
  absl::Status Add(const v1::Host& host);
  // Of a service's agents too.
  void KillRanks();

 private:
  struct Member {
    v1::Host host;
    pid_t pid = 0;
    Fd lifeline;
    Fd errors;
    std::string said;
    Subscription reading;
    bool registered = false;
  };

  absl::StatusOr<std::vector<std::string>> CommandFor(const v1::Host& host) const;
  absl::Status Invite(const v1::Host& host);
  void InviteMore();
  void OnRegistered(const wire::Peer& node);
  void OnErrors(const std::string& name);
  void InviteLater(const v1::Host& host);
  void Fail(const absl::Status& status);
  absl::Status Unanswered() const;

  EventLoop& loop_;
  controller::Controller& controller_;
  FleetOptions options_;
  std::optional<transport::Transport> transport_;
  wire::Invitation invitation_;
  std::string address_that_works_;  // Ours, by which the first agent has reached us.
  std::deque<v1::Host> waiting_;
  std::map<std::string, Member> members_;
  struct Retry {
    Backoff backoff{absl::Milliseconds(200), absl::Seconds(30)};
    Subscription timer;
  };
  std::map<std::string, Retry> retries_;  // By host.
  size_t unregistered_ = 0;
  Subscription on_registered_;
  bool starting_ = false;
  absl::Status outcome_;
};

}  // namespace muster::cli
