// The simulated user, who runs jobs and publishes names, and checks what comes of them.
#pragma once

#include <list>
#include <map>
#include <set>

#include "common/rpc/public_methods.h"
#include "common/rpc/typed.h"
#include "tests/sim/network.h"
#include "tests/sim/program.h"

namespace muster::sim {

class User {
 public:
  // If `nodes_may_be_lost`, that is an excuse for a job to fail.
  User(World& world, Network& network, bool nodes_may_be_lost)
      : world_(world),
        life_(world.Start("laptop")),
        network_(network),
        nodes_may_be_lost_(nodes_may_be_lost) {}
  ~User() { network_.Kill(life_); }

  void Run(Program& program);
  // Two readers wait for a name that goes with its first reading, and it is published twice.
  void PassToken(const std::string& key);

  // Once all else is over.
  void CheckWhatRemains();

  bool busy() const { return calls_open_ > 0; }

 private:
  template <class Request, class Response>
  void Persist(rpc::Method<Request, Response> method, const Request& request,
               std::type_identity_t<std::function<void(const Response&)>> then);

  void CheckResult(const Program& program, const v1::Job& job);
  void CheckOutput(const Program& program, const v1::StreamOutputResponse& output);

  World& world_;
  Life& life_;
  Network& network_;
  const bool nodes_may_be_lost_;
  std::list<rpc::ScopedStream> calls_;
  int calls_open_ = 0;
  std::vector<const Program*> programs_;
  std::set<std::string> tokens_read_;
};

}  // namespace muster::sim
