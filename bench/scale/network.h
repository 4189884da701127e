// Streams between simulated processes, which charge both ends what gRPC would have cost them.
#pragma once

#include <map>
#include <string>

#include "bench/scale/timeline.h"
#include "common/rpc/router.h"

namespace muster::scale {

struct Costs {
  // Processor time of both ends together, as bench/message_costs measures it.
  absl::Duration message;
  absl::Duration mebibyte;
  absl::Duration connection;
  absl::Duration frame;  // Between a rank and its agent.

  absl::Duration latency;  // Of the network, one way.
};

struct Traffic {
  uint64_t connections = 0;
  uint64_t messages = 0;
  uint64_t bytes = 0;
};

// Nothing is lost, and no connection ends.
class Network {
 public:
  explicit Network(Costs costs) : costs_(costs) {}

  const Costs& costs() const { return costs_; }

  void Listen(const std::string& address, Process& process, const rpc::Router& router) {
    servers_[address] = {&process, &router};
  }
  // All that passes, in either direction, is counted in `traffic`.
  std::unique_ptr<rpc::Channel> Dial(Process& caller, const std::string& address, Traffic& traffic);

 private:
  class Connection;
  class End;
  struct Server {
    Process* process;
    const rpc::Router* router;
  };

  const Costs costs_;
  std::map<std::string, Server> servers_;
};

}  // namespace muster::scale
