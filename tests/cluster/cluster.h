// Real daemons with mutual TLS, on the hosts of tests/cluster/testbed.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "tests/support/sandbox.h"

namespace muster::test {

bool InTestbed();

class Cluster : public Sandbox {
 protected:
  static constexpr int kHosts = 4;
  static constexpr const char* kController = "head:7000";

  // Makes the certificates: "controller", "agent", "admin" and "alice". Commands use the admin's.
  void SetUp() override;
  void TearDown() override;

  void Issue(const std::string& holder, const std::string& directory,
             const std::string& authority = "ca") const;

  // Lets alice and bob into the sandbox, and has agents run from a copy of Muster that they can
  // read.
  void OpenToUsers();
  // With another certificate than the admin's.
  Command CommandAs(const std::string& certs, const Words& arguments) const;
  Outcome As(const std::string& certs, const Words& arguments) const {
    return Execute(CommandAs(certs, arguments));
  }

  void StartController(const Words& options = {});
  Command AgentCommand(int host, const Words& options = {}) const;
  void StartAgent(int host, const Words& options = {});
  // A controller, and an agent with two slots on each host.
  void StartAll(const Words& agent_options = {}, const Words& controller_options = {});

  // Whether `muster nodes` comes to show that many nodes up, with no slot in use.
  [[nodiscard]] bool AwaitIdleNodes(size_t count) const;

  // Drops all packets to and from a host, or only those with `peer`, until Heal.
  void Cut(const std::string& host, const std::string& peer = "") const;
  void Heal(const std::string& host) const;

  // A job of one rank on each host, which exchanges data until Stop. `mortal` ranks may die.
  Command Exchange(const Words& options = {}, const Words& mortal = {}) const;
  // Whether each rank that is left comes to pass a few more fences.
  [[nodiscard]] static bool GoesOn(const Process& exchange, int ranks = kHosts);
  // Ends that job, and expects every line of those ranks, once.
  void Stop(Process& exchange, const Words& ranks = {"0", "1", "2", "3"}) const;

  // grpcurl knows nothing of Muster, and finds the methods by reflection.
  Command GrpcurlCommand(const Words& what) const;
  Outcome Grpcurl(const Words& what) const { return Execute(GrpcurlCommand(what)); }

  std::string agent_program_ = MusterPath();
  std::optional<Process> controller_;
  std::map<int, Process> agents_;
};

}  // namespace muster::test
