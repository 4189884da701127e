// Jobs.WriteStdin. A write is held here until the ranks' nodes say that it is in the pipes, and is
// sent again whenever it may have been lost. The node skips what it has had before.
#pragma once

#include <map>
#include <string>

#include "common/rpc/typed.h"
#include "controller/service/core.h"
#include "muster/v1/jobs.pb.h"

namespace muster::controller {

class StdinService {
 public:
  StdinService(rpc::Router& router, Core& core);

  void OnTaken(const std::string& node, const wire::StdinTaken& taken);

 private:
  using Responder = rpc::Responder<v1::WriteStdinResponse>;

  struct Pending {
    v1::WriteStdinRequest request;
    Responder responder;
    Subscription watch;
    bool sent = false;
    std::set<std::string> awaited;  // Nodes, once it is sent.
    bool all_closed = true;
    uint64_t offset = 0;  // The furthest that a node has got.
  };

  void Write(const v1::WriteStdinRequest& request, const Responder& responder, const Job* job);
  void Forward(const Job& job);
  void Answer(JobId id, uint64_t offset, bool closed);

  Core& core_;
  std::map<JobId, Pending> pending_;
};

}  // namespace muster::controller
