// Relays that reach each other within one process, under a simulated clock. A node's address is its
// name.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "agent/relay/relay.h"
#include "common/rpc/local_channel.h"
#include "tests/support/fake_executor.h"

namespace muster::test {

inline wire::Peer PeerNamed(const std::string& name) {
  wire::Peer peer;
  peer.set_name(name);
  peer.set_address(name);
  return peer;
}

class Network {
 public:
  agent::Relay& Add(const std::string& name, agent::Relay::Handlers handlers) {
    Node& node = nodes_[name];
    node.relay = std::make_unique<agent::Relay>(
        clock, name, [this, name](const std::string& to) { return Dial(name, to); },
        std::move(handlers));
    node.relay->set_own_address(name);
    node.relay->AddRoutes(node.router);
    return *node.relay;
  }

  // Breaks the links between two nodes, and refuses new ones until Heal.
  void Cut(const std::string& a, const std::string& b) {
    cut_.insert({{a, b}, {b, a}});
    for (const Pair& pair : cut_) channels_.erase(pair);
  }
  void Heal() { cut_.clear(); }

  FakeExecutor clock;

 private:
  using Pair = std::pair<std::string, std::string>;

  struct Node {
    rpc::Router router;
    std::unique_ptr<agent::Relay> relay;
  };

  // The network keeps the real channel, so that it can break it.
  struct Borrowed final : rpc::Channel {
    explicit Borrowed(rpc::Channel& real) : real(real) {}
    std::shared_ptr<rpc::Stream> Open(std::string_view path) override { return real.Open(path); }
    rpc::Channel& real;
  };

  std::unique_ptr<rpc::Channel> Dial(const std::string& from, const std::string& to) {
    const bool reachable = nodes_.contains(to) && !cut_.contains({from, to});
    const auto channel = channels_.emplace(
        Pair(from, to),
        std::make_unique<rpc::LocalChannel>(clock, reachable ? nodes_[to].router : nobody_,
                                            rpc::Identity{rpc::Role::kAgent}));
    return std::make_unique<Borrowed>(*channel->second);
  }

  rpc::Router nobody_;
  std::multimap<Pair, std::unique_ptr<rpc::LocalChannel>> channels_;
  std::map<std::string, Node> nodes_;
  std::set<Pair> cut_;
};

}  // namespace muster::test
