// Streams between simulated hosts. As over TCP, each keeps its order, and loses messages only by
// breaking, of which its two ends learn at different times. Between daemons it also repeats some.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "common/rpc/router.h"
#include "tests/sim/world.h"

namespace muster::sim {

class Network {
 public:
  explicit Network(World& world) : world_(world) {}

  // A host's address is its name.
  void Listen(Life& server, const rpc::Router& router) {
    servers_[server.host()] = {&server, &router};
  }
  std::unique_ptr<rpc::Channel> Dial(Life& client, const std::string& to);

  // Kills the process, and drops the handlers of its streams.
  void Kill(Life& life);

  void BreakSomeStream();
  // An empty `b` is every other host.
  void Cut(const std::string& a, const std::string& b, absl::Duration duration);

 private:
  class End;
  class Channel;

  std::shared_ptr<rpc::Stream> Open(Life& client, const std::string& to, std::string_view path);
  bool IsCut(const std::string& a, const std::string& b) const;
  std::vector<std::shared_ptr<End>> OpenEnds();

  World& world_;
  std::map<std::string, std::pair<Life*, const rpc::Router*>> servers_;
  std::multiset<std::pair<std::string, std::string>> cuts_;
  std::vector<std::shared_ptr<End>> ends_;
};

}  // namespace muster::sim
