// A simulated node: the real core of an agent, and a model of its keeper.
#pragma once

#include <list>
#include <map>

#include "agent/core.h"
#include "agent/local/pmix_session.h"
#include "tests/sim/network.h"
#include "tests/sim/shepherd.h"

namespace muster::sim {

inline constexpr const char* kHead = "head";

class Node final : public agent::KeeperApi {
 public:
  // `programs` is by name, which is a job's argv.
  Node(World& world, Network& network, std::map<std::string, Program>& programs,
       agent::AgentOptions options)
      : world_(world), network_(network), programs_(programs), options_(std::move(options)) {}

  const std::string& name() const { return options_.name; }
  bool has_agent() const { return core_ != nullptr; }
  size_t jobs() const;
  size_t ranks() const;

  void StartAgent();
  void KillAgent();
  // The keeper and the ranks go too.
  void LosePower();

  absl::StatusOr<std::unique_ptr<agent::FramePipe>> Launch(const keeper::Launch& plan,
                                                           Fd segment) override;
  // No simulated rank asks about another job.
  void Hold(const keeper::Hold& /*hold*/, Fd /*segment*/) override {}

 private:
  std::shared_ptr<Pipe> Accept(const std::string& nspace, Rank rank);

  World& world_;
  Network& network_;
  std::map<std::string, Program>& programs_;
  const agent::AgentOptions options_;
  int boots_ = 0;
  std::list<ShepherdModel> shepherds_;

  Life* life_ = nullptr;
  std::unique_ptr<agent::Core> core_;
  rpc::Router router_;
  std::list<std::pair<const agent::JobHost*, agent::PmixSession>> sessions_;
  Subscription on_forgotten_;
};

}  // namespace muster::sim
