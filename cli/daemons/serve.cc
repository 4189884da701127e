#include "cli/daemons/serve.h"

#include <csignal>

#include "cli/settings.h"
#include "common/log.h"

namespace muster::cli {

absl::StatusOr<rpc::Address> Serve(transport::Transport& transport,
                                   const transport::Security& security, const rpc::Address& address,
                                   rpc::Role role, const rpc::Router& router) {
  absl::StatusOr<rpc::Address> bound = transport.Listen(address, role, router);
  if (!bound.ok()) return bound;
  log::Info(rpc::RoleName(role), " listening on ", bound->ToString());
  if (!address.is_unix() && !security.credentials)
    log::Warning("without TLS, anyone who can reach ", bound->ToString(), " can act as this user");
  return bound;
}

StopSignals::StopSignals(EventLoop& loop) {
  const auto stop = [this, &loop] {
    heard_ = true;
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

void JoinAgentTo(transport::Transport& transport, EventLoop& loop, absl::Status& outcome,
                 agent::AgentOptions& options) {
  options.dial_controller =
      [&, patience = PatienceFor(options.controllers.size())](const std::string& to) {
        return transport.Dial(to, rpc::Role::kController, patience);
      };
  options.dial_peer = [&](const std::string& to) { return transport.Dial(to, rpc::Role::kAgent); };
  options.on_fatal = [&](const absl::Status& status) {
    outcome = status;
    loop.Stop();
  };
  options.on_left = [&] { loop.Stop(); };
}

}  // namespace muster::cli
