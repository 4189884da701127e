#include "cli/standalone.h"

#include "cli/daemons/serve.h"
#include "cli/settings.h"
#include "common/check.h"
#include "common/rpc/local_channel.h"
#include "common/spec/hosts.h"

namespace muster::cli {

absl::StatusOr<NodeChoice> NodeChoice::Make(FleetOptions fleet, const std::string& run_directory,
                                            uint32_t slots) {
  fleet.hosts = MergeHosts(fleet.hosts);
  for (v1::Host& host : fleet.hosts) {
    if (host.slots() == 0) host.set_slots(slots);
  }
  const bool is_here = fleet.hosts.size() == 1 && fleet.may_run_here() &&
                       spec::MayBeSameHost(fleet.hosts[0].name(), DefaultNodeName());
  if (!fleet.hosts.empty() && !is_here) return NodeChoice{.fleet = std::move(fleet)};
  absl::StatusOr<agent::Foothold> foothold =
      agent::Foothold::Take(run_directory, {.program = KeeperProgram()}, fleet.detail);
  if (!foothold.ok()) return foothold.status();
  return NodeChoice{*std::move(foothold), fleet.hosts.empty() ? slots : fleet.hosts[0].slots()};
}

Standalone::Standalone(EventLoop& loop, std::unique_ptr<controller::Store> store,
                       controller::ControllerOptions options, NodeChoice nodes)
    : loop_(loop),
      store_(std::move(store)),
      nodes_(std::move(nodes)),
      controller_(loop, *store_, WithNodes(std::move(options))) {}

controller::ControllerOptions Standalone::WithNodes(controller::ControllerOptions options) {
  options.personal = true;
  options.scheduler.policy = {.head_node = DefaultNodeName(), .bind_by_default = false};
  if (!nodes_.foothold) options.node_timeout = nodes_.fleet.ssh.node_timeout;
  options.may_return = [this](const std::string& node) {
    return nodes_.foothold ? node == DefaultNodeName()
                           : std::ranges::count(nodes_.fleet.hosts, node, &v1::Host::name) > 0;
  };
  if (!nodes_.foothold && nodes_.fleet.logs_in)
    options.scheduler.start_agent = [this](const v1::Host& host) { return fleet_->Add(host); };
  return options;
}

absl::Status Standalone::Start() {
  MUSTER_RETURN_IF_ERROR(LoadController(loop_, controller_));
  if (!nodes_.fleet.logs_in) return stand_ins_.Register(controller_.core().nodes, nodes_.fleet);
  const auto stop = [this](const absl::Status& status) {
    health_ = status;
    loop_.Stop();
  };
  if (!nodes_.foothold) {
    const auto on_over = std::bind_front(stop, absl::UnavailableError("the allocation has ended"));
    return fleet_.emplace(loop_, controller_, nodes_.fleet, on_over).Start();
  }
  agent_.emplace(
      loop_, *std::move(nodes_.foothold),
      agent::AgentOptions{
          .name = DefaultNodeName(),
          .slots = nodes_.slots,
          .controllers = {"this process"},
          .dial_controller = [this](const std::string& /*address*/) { return Connect(); },
          .environment = {.callers_are_local = true},
          .on_registered =
              [this] {
                if (!std::exchange(registered_, true)) loop_.Stop();
              },
          .on_fatal = stop});
  loop_.Run();
  return health_;
}

void Standalone::KillRanks() {
  if (agent_) agent_->core().ReleaseAll();
  if (fleet_) fleet_->KillRanks();
}

std::unique_ptr<rpc::Channel> Standalone::Connect() {
  return std::make_unique<rpc::LocalChannel>(loop_, router(),
                                             rpc::Identity{rpc::Role::kOwner, "local"});
}

}  // namespace muster::cli
