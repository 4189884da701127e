// Agents that a controller has started itself, and that last as long as it does.
//
// Each gets its certificate on its stdin, so no secret is in a command line, and ends when that
// stdin does, however the controller has gone. The ranks of a command end with it. Those of a
// service stay with their keepers, for the agents that the service starts next.
#pragma once

#include <list>
#include <map>

#include "agent/hardware/topology.h"
#include "cli/remote/allocation.h"
#include "cli/remote/host_lists.h"
#include "cli/remote/login.h"
#include "cli/remote/ssh_flags.h"
#include "common/backoff.h"
#include "common/event_loop.h"
#include "common/program/settings.h"
#include "common/spec/hosts.h"
#include "controller/controller.h"

namespace muster::cli {

struct RemoteOptions {
  // Whether a job may run in this process's own place, and be where it should be.
  bool may_run_here() const;

  std::vector<v1::Host> hosts;  // Each once.
  SshFlags ssh;
  agent::Detail detail = agent::Detail::kGpus;
  std::optional<Allocation> allocation;
  bool logs_in = true;
  std::string service_id;  // Empty for a command. The same whenever a service is started again.
  bool resumes = false;    // A host that does not answer must not cost the others their jobs.
};

class RemoteAgents {
 public:
  // `on_over` is called if a service's allocation has ended.
  RemoteAgents(EventLoop& loop, controller::Controller& controller, RemoteOptions options,
               std::function<void()> on_over);
  // Waits a moment for the agents to have cleaned up.
  ~RemoteAgents();

  // Runs the loop until every agent has registered. A failure names a host, and says why.
  absl::Status Start();
  // Starts one more, and does not wait for it.
  absl::Status Add(const v1::Host& host);
  // Of a service's agents too.
  void KillRanks();

 private:
  using Guests = std::vector<wire::RemoteHost>;

  struct Member {
    wire::RemoteHost remote;
    const Login* login = nullptr;  // Null while it waits for another try.
    bool is_relayed = false;       // Another agent logs in to it.
    bool registered = false;
    bool was_registered = false;
    Backoff backoff{absl::Milliseconds(100), absl::Seconds(30)};
    Subscription next_try;
    std::string said;  // By its last login.
  };

  absl::Status Prepare();
  wire::RemoteHost Enrol(const v1::Host& host);
  bool IsStartedHere(const v1::Host& host) const;
  bool IsInAllocation(const v1::Host& host) const;
  absl::Status InviteAll(const Guests& guests);
  absl::Status Invite(const Guests& guests);
  void InviteLater(Member& member);
  void OnRegistered(const wire::Peer& node);
  void OnGone(const std::string& name, const std::string& said);
  void GoOn();
  void Fail(const absl::Status& status);
  absl::Status Unanswered() const;

  EventLoop& loop_;
  controller::Controller& controller_;
  RemoteOptions options_;
  const std::function<void()> on_over_;
  spec::HostIndex allocated_;
  std::optional<transport::Transport> transport_;
  wire::RemoteAgentConfig config_;  // Without guests.
  std::string address_that_works_;  // Ours, by which the first agent has reached us.
  Guests own_host_;                 // Until it is invited.
  std::map<std::string, Member> members_;
  std::set<std::string> awaited_;  // By Start.
  std::list<std::unique_ptr<Login>> logins_;
  Subscription on_registered_;
  Lifetime lifetime_{loop_};
  bool starting_ = false;
  absl::Status outcome_;
};

}  // namespace muster::cli
