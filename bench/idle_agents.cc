// idle_agents ADDRESS CERTS COUNT
//
// That many agents' sessions with a controller, each on a connection of its own and with nothing
// behind it. It says when all are registered, and goes on with their heartbeats until it is killed.
// It fails if the controller drops one.

#include <deque>

#include "agent/controller_link.h"
#include "agent/hardware/topology.h"
#include "common/base/posix.h"
#include "common/check.h"
#include "common/program/report.h"
#include "common/text.h"
#include "common/transport/transport.h"

namespace muster::cli {
namespace {

// As nodes that boot do not all dial in the same instant.
constexpr int kDiallingAtOnce = 64;

absl::Status Hold(const std::string& address, const std::string& certificates, int count) {
  RaiseDescriptorLimit();
  const auto credentials = transport::LoadCredentials(certificates);
  if (!credentials.ok()) return credentials.status();
  const auto topology = agent::DiscoverTopology(agent::Detail::kWhole);
  if (!topology.ok()) return topology.status();

  EventLoop loop;
  transport::Transport transport(loop, {*credentials});
  std::deque<agent::ControllerLink> links;
  int registered = 0;
  const std::function<void()> add = [&] {
    if (std::ssize(links) == count) return;
    wire::Register node;
    node.set_protocol_version(kDaemonProtocolVersion);
    node.mutable_node()->set_name(Cat("idle", links.size()));
    node.mutable_node()->set_address("127.0.0.1:1");
    node.set_slots(1);
    *node.mutable_hardware() = topology->hardware;
    const auto on_order = [&](const wire::SessionResponse& order) {
      MUSTER_CHECK(order.has_registered() && ++registered <= count);
      if (registered == count) Print("registered\n").IgnoreError();
      add();
    };
    links
        .emplace_back(
            loop, std::vector{address},
            [&](const std::string& to) { return transport.Dial(to, rpc::Role::kController); },
            agent::ControllerLink::Handlers{
                [node] { return node; }, on_order,
                [](const absl::Status& why) { MUSTER_CHECK(why.ok()); }})
        .Start();
  };
  for (int dialling = 0; dialling < kDiallingAtOnce; ++dialling) add();
  loop.Run();
  return absl::OkStatus();
}

}  // namespace
}  // namespace muster::cli

int main(int argc, char** argv) {
  return argc == 4 ? muster::ExitStatusOf(muster::cli::Hold(argv[1], argv[2], std::atoi(argv[3])))
                   : 2;
}
