// The agent of one node: its parts, joined, and the controller's orders carried out on them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/controller_link.h"
#include "agent/exchange/exchange.h"
#include "agent/jobs/keeper_client.h"
#include "agent/jobs/local_job.h"
#include "agent/local/local_server.h"
#include "agent/relay/relay.h"
#include "agent/topology.h"
#include "common/event_loop.h"
#include "common/rpc/router.h"

namespace muster::agent {

// What an agent holds before it has a loop or a thread.
struct Foothold {
  // With an empty `run_directory` it makes no file, and its ranks end with this process.
  // See DiscoverTopology for `with_devices`.
  static absl::StatusOr<Foothold> Take(const std::string& run_directory, KeeperOptions keeper,
                                       bool with_devices = true);

  Fd lock;
  KeeperConnection keeper;
  std::string socket;  // Where ranks connect.
  Fd listener;
  Topology topology;
};

struct AgentOptions {
  std::string name;
  uint32_t slots = 0;  // 0 is one for each core.
  std::vector<std::string> controllers;
  rpc::Dialer dial_controller;
  rpc::Dialer dial_peer;  // Null for an agent that is its controller's only one.
  ExchangeOptions exchange;

  std::function<void()> on_registered;  // Each time; may be null.
  // The agent cannot go on. Its ranks can, if another takes its place in time.
  std::function<void(const absl::Status&)> on_fatal;
};

class Agent {
 public:
  Agent(EventLoop& loop, Foothold foothold, AgentOptions options);

  // What other agents call.
  void AddRoutes(rpc::Router& router) { relay_.AddRoutes(router); }

  // Where that router is served. It must be set before the loop runs.
  void set_address(std::string address) { address_ = std::move(address); }

 private:
  wire::Register DescribeNode() const;
  void OnOrder(wire::SessionResponse& order);
  void AskAboutJob(const std::string& nspace);
  void OnDescription(const wire::JobDescription& description);

  void Inspect(const wire::Inspect& order);
  void ReadPosted(const wire::ReadPostedData& read);

  absl::Status Launch(wire::LaunchJob& launch);
  void ReportUnlaunchable(const std::string& nspace, const absl::Status& status);
  void Resume(const std::string& memo, Fd segment, std::unique_ptr<FrameChannel> shepherd);
  void AddJob(const wire::LaunchJob& launch, const std::shared_ptr<JobData>& data,
              std::unique_ptr<FrameChannel> shepherd);
  void Release(const std::string& nspace);
  LocalJob* FindJob(const std::string& nspace) const;

  const AgentOptions options_;
  Fd lock_;
  const std::string socket_;
  const Topology topology_;
  std::string address_;
  std::string keeper_instance_;

  KeeperClient keeper_;
  ControllerLink controller_;
  Relay relay_;
  Exchange exchange_;
  ControllerCalls controller_calls_;
  JobContext job_context_;
  std::map<std::string, std::unique_ptr<LocalJob>> jobs_;
  LocalServer server_;
};

}  // namespace muster::agent
