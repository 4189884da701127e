// All of an agent that touches no socket and no process: its parts, joined, and the controller's
// orders carried out on them.
#pragma once

#include <absl/status/status.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/controller_link.h"
#include "agent/exchange/exchange.h"
#include "agent/hardware/topology.h"
#include "agent/jobs/accounts.h"
#include "agent/jobs/keeper_api.h"
#include "agent/jobs/launch_plan.h"
#include "agent/jobs/local_job.h"
#include "agent/relay/relay.h"

namespace muster::agent {

struct AgentOptions {
  std::string name;
  uint32_t slots = 0;  // 0 is one for each core.
  std::vector<std::string> controllers;
  rpc::Dialer dial_controller;
  rpc::Dialer dial_peer;  // Null for an agent that is its controller's only one.
  std::function<absl::Time()> certificate_expiry;  // Null without TLS.
  ExchangeOptions exchange;
  AccountPolicy accounts;
  EnvironmentPolicy environment;
  // Its ranks are in a container, whose files are not their callers'.
  bool sidecar = false;
  // As in an MPIJob. Its controller starts when it does, and its container is not started again.
  bool serves_one_job = false;
  // With that, how long ranks go on without a controller. Otherwise they go on without end.
  absl::Duration controller_grace = absl::InfiniteDuration();
  std::string muster_program;  // For the steps of allocations.

  uint64_t memory_bytes = 0;
  std::map<std::string, std::string> labels;
  std::vector<Hierarchy> cgroups;
  std::string health_complaint;  // At first.

  std::function<void()> on_registered;  // Each time; may be null.
  // The agent cannot go on. Its ranks can, if another takes its place in time.
  std::function<void(const absl::Status&)> on_fatal;
  std::function<void()> on_left;  // See Core::Leave.
};

class Core {
 public:
  // `socket` is where ranks are told to connect.
  Core(Executor& executor, KeeperApi& keeper, Topology topology, std::string socket,
       AgentOptions options);

  // What other agents call.
  void AddRoutes(rpc::Router& router) { relay_.AddRoutes(router); }
  // Where that router is served. It must be set before Start.
  void set_address(std::string address) { address_ = std::move(address); }

  // These take back what an earlier agent has left with the keeper.
  void Resume(const std::string& memo, Fd segment, std::unique_ptr<FramePipe> shepherd);
  void ResumeDescribed(const std::string& memo, Fd segment);

  // After the last of those. It dials the controller.
  void Start(std::string keeper_instance);

  // Has the controller send no more jobs, and calls `on_left` when those that are here have ended.
  void Leave();

  // Ends in `on_fatal`.
  void NoteKeeperLost(const absl::Status& why);

  // The node gets no jobs while there is a complaint.
  void SetHealth(const std::string& complaint);

  // Kills the ranks of all jobs, and has the keeper forget them.
  void ForgetAll();

  const std::string& name() const { return options_.name; }
  rpc::Channel& controller_channel() { return controller_.channel(); }
  bool connected() const { return controller_.registered(); }
  // It has been a part of the cluster, and means to go on.
  bool ready() const { return sessions_ > 0 && !leaving_; }
  uint32_t slots() const {
    return options_.slots == 0 ? UsableCores(topology_.hardware) : options_.slots;
  }
  const std::map<std::string, std::unique_ptr<LocalJob>>& jobs() const { return jobs_; }

  Exchange& exchange() { return exchange_; }
  // Null for a job that has no ranks here.
  LocalJob* FindJob(const std::string& nspace) const;

  // The job is about to be destroyed, and its ranks' sessions must go first.
  Observers<const JobHost&> job_forgotten;
  Observers<> reconnected;  // To a controller.
  Observers<> link_lost;    // To another agent.
  // With the time since the first rank here entered it.
  Observers<absl::Duration> fence_completed;

 private:
  // A launch whose user is being looked up.
  struct Admission {
    Subscription lookup;
    std::vector<wire::SessionResponse> orders;  // Those that have come for the job since.
  };

  wire::Register DescribeNode() const;
  // Empty if it cannot be found, and then each rank tries for itself.
  const std::string& TopologyXml();
  void OnOrder(wire::SessionResponse& order);
  void LeaveWhenIdle();
  void AwaitController();
  void AskAboutJob(const std::string& nspace);
  void OnDescription(const wire::JobDescription& description);
  void Inspect(const wire::Inspect& order);
  void ReadPosted(const wire::ReadPostedData& read);
  void Admit(wire::LaunchJob launch);
  void OrderJob(const std::string& nspace, wire::SessionResponse& order);
  absl::Status Launch(wire::LaunchJob& launch, const JobUser& user);
  void ReportUnlaunchable(const std::string& nspace, const absl::Status& status);
  void AddJob(const wire::LaunchJob& launch, const std::shared_ptr<JobData>& data,
              std::unique_ptr<FramePipe> shepherd);
  void Forget(const std::string& nspace);
  void RemoveStrayCgroups();

  const AgentOptions options_;
  const std::string socket_;
  Topology topology_;
  const JobCgroups cgroups_{options_.cgroups, socket_};
  Subscription cgroup_sweep_;
  std::string health_complaint_ = options_.health_complaint;
  std::string address_;
  std::string keeper_instance_;
  uint64_t sessions_ = 0;
  Subscription leaving_;
  Subscription controller_deadline_;

  Executor& executor_;
  KeeperApi& keeper_;
  ControllerLink controller_;
  Relay relay_;
  Exchange exchange_;
  ControllerCalls controller_calls_;
  GpuLoad gpu_load_{executor_};
  JobContext job_context_;
  Accounts accounts_{executor_, options_.accounts};
  std::map<std::string, Admission> admissions_;
  std::map<std::string, std::unique_ptr<LocalJob>> jobs_;
};

}  // namespace muster::agent
