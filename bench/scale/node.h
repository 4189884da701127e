// A simulated node: the real core of an agent, under ranks that are only their requests.
//
// A rank puts 256 bytes, enters a collecting fence, gets the values of some ranks on other nodes,
// passes two empty fences, and finalizes. It checks every answer.
#pragma once

#include <array>
#include <vector>

#include "agent/core.h"
#include "agent/local/pmix_session.h"
#include "bench/scale/network.h"

namespace muster::scale {

// What all nodes share.
struct Experiment {
  // A rank gets from the ranks that are this far above it.
  std::vector<uint32_t> distances;

  uint32_t registered = 0;
  // When the last rank had all that it wanted, and had left each of the empty fences.
  absl::Time wired_at;
  std::array<absl::Time, 2> fenced_at;
  size_t largest_segment_bytes = 0;
};

class Node final : public agent::KeeperApi {
 public:
  Node(Timeline& timeline, Network& network, Experiment& experiment)
      : process_(timeline), network_(network), experiment_(experiment) {}

  Process& process() { return process_; }

  // It dials the controller at that time. `options` need no handlers.
  void Start(agent::AgentOptions options, const std::string& address, uint32_t cores,
             absl::Time at);

  absl::StatusOr<std::unique_ptr<agent::FramePipe>> Launch(const keeper::Launch& plan,
                                                           Fd segment) override;
  void Hold(const keeper::Hold& /*hold*/, Fd /*segment*/) override {}

 private:
  class Pipe;
  struct RankModel {
    Rank rank;
    Pipe* pipe = nullptr;
    size_t step = 0;
    std::unique_ptr<agent::PmixSession> session;
  };

  void StartRanks();
  void OnReply(RankModel& rank, const Frame& frame);
  void TakeStep(RankModel& rank);
  // Returns false if the value is on the node already.
  bool Ask(RankModel& rank, Rank peer);
  void Exit(RankModel& rank);

  Process process_;
  Network& network_;
  Experiment& experiment_;
  std::optional<agent::Core> core_;
  rpc::Router router_;

  agent::LocalJob* job_ = nullptr;
  Pipe* shepherd_ = nullptr;
  std::vector<RankModel> ranks_;
  size_t exited_ = 0;
};

}  // namespace muster::scale
