// A controller and its one agent in the same process, joined without gRPC. With a store in memory
// this is embedded mode, and with one on disk it is the service of `muster up`.
#pragma once

#include <absl/status/status.h>

#include <memory>
#include <optional>

#include "agent/agent.h"
#include "common/event_loop.h"
#include "controller/controller.h"

namespace muster::cli {

class Standalone {
 public:
  Standalone(EventLoop& loop, std::unique_ptr<controller::Store> store,
             const controller::ControllerOptions& options)
      : loop_(loop), store_(std::move(store)), controller_(loop, *store_, options) {}

  // Runs the loop until the agent has registered.
  absl::Status Start(agent::Foothold foothold, uint32_t slots);

  const rpc::Router& router() const { return controller_.router(); }
  std::unique_ptr<rpc::Channel> Connect();

  // Not OK once the agent cannot go on, at which moment the loop is stopped.
  const absl::Status& health() const { return health_; }

 private:
  EventLoop& loop_;
  std::unique_ptr<controller::Store> store_;
  controller::Controller controller_;
  std::optional<agent::Agent> agent_;
  absl::Status health_;
  bool registered_ = false;
};

// Opens the store in a state directory, and says in `options` where output goes.
absl::StatusOr<std::unique_ptr<controller::Store>> OpenState(
    EventLoop& loop, const std::string& directory, controller::ControllerOptions& options);

// While it lives, SIGINT and SIGTERM stop the loop.
class StopSignals {
 public:
  explicit StopSignals(EventLoop& loop);

 private:
  Subscription interrupt_;
  Subscription terminate_;
};

// Runs the loop until the controller has read its store.
absl::Status LoadController(EventLoop& loop, controller::Controller& controller);

}  // namespace muster::cli
