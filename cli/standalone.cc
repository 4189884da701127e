#include "cli/standalone.h"

#include <csignal>

#include "cli/settings.h"
#include "common/check.h"
#include "common/log.h"
#include "common/rpc/local_channel.h"
#include "controller/store/sqlite_store.h"

namespace muster::cli {

absl::StatusOr<std::unique_ptr<controller::Store>> OpenState(
    EventLoop& loop, const std::string& directory, controller::ControllerOptions& options) {
  options.outputs.directory = directory + "/output";
  return controller::OpenSqliteStore(loop, directory);
}

StopSignals::StopSignals(EventLoop& loop) {
  const auto stop = [&loop] {
    log::Info("stopping");
    loop.Stop();
  };
  interrupt_ = loop.OnSignal(SIGINT, stop);
  terminate_ = loop.OnSignal(SIGTERM, stop);
}

absl::Status LoadController(EventLoop& loop, controller::Controller& controller) {
  absl::Status loaded;
  controller.Load([&](const absl::Status& status) {
    loaded = status;
    loop.Stop();
  });
  loop.Run();
  return loaded;
}

absl::Status Standalone::Start(agent::Foothold foothold, uint32_t slots) {
  MUSTER_RETURN_IF_ERROR(LoadController(loop_, controller_));
  agent_.emplace(
      loop_, std::move(foothold),
      agent::AgentOptions{
          .name = DefaultNodeName(),
          .slots = slots,
          .controllers = {"this process"},
          .dial_controller = [this](const std::string& /*address*/) { return Connect(); },
          .on_registered =
              [this] {
                if (!std::exchange(registered_, true)) loop_.Stop();
              },
          .on_fatal =
              [this](const absl::Status& status) {
                health_ = status;
                loop_.Stop();
              }});
  loop_.Run();
  return health_;
}

std::unique_ptr<rpc::Channel> Standalone::Connect() {
  return std::make_unique<rpc::LocalChannel>(loop_, router(),
                                             rpc::Identity{rpc::Role::kOwner, "local"});
}

}  // namespace muster::cli
