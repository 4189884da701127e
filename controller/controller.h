// The controller: its state, and the methods that reach it.
#pragma once

#include <functional>

#include "common/rpc/router.h"
#include "controller/service/core.h"
#include "controller/service/stdin_service.h"
#include "controller/store/store.h"

namespace muster::controller {

class Controller {
 public:
  // The store's callbacks refer to the controller, so the loop must not run between the destruction
  // of the one and of the other.
  Controller(Executor& executor, Store& store, const ControllerOptions& options);

  // Reads what an earlier controller left. Until this has succeeded, calls are UNAVAILABLE.
  using Loaded = std::function<void(const absl::Status&)>;
  void Load(Loaded done);

  const rpc::Router& router() const { return router_; }
  Core& core() { return core_; }
  Observers<const wire::Peer&>& node_registered() { return core_.nodes.registered; }

 private:
  void CheckNotCopying(const Loaded& done);
  void LoadNodes(const Loaded& done);
  void LoadJobs(const Loaded& done);
  void Open(const Loaded& done);

  const std::function<bool(const std::string&)> may_return_;
  Core core_;
  rpc::Router router_;
  StdinService stdin_service_{router_, core_};
};

}  // namespace muster::controller
