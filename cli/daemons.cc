// `muster controller` and `muster agent`. Both stay in the foreground, and leave ranks running
// when they stop.

#include <filesystem>
#include <fstream>

#include "cli/commands.h"
#include "cli/standalone.h"
#include "common/base/posix.h"
#include "common/check.h"
#include "common/log.h"
#include "common/transport/transport.h"

namespace muster::cli {
namespace {

absl::StatusOr<rpc::Address> Serve(transport::Transport& transport, const rpc::Address& address,
                                   rpc::Role role, const rpc::Router& router) {
  absl::StatusOr<rpc::Address> bound = transport.Listen(address, role, router);
  if (!bound.ok()) return bound;
  log::Start(log::Level::kInfo);
  log::Info(rpc::RoleName(role), " listening on ", bound->ToString());
  return bound;
}

void WarnIfInsecure(const transport::Security& security, const rpc::Address& address) {
  if (address.is_unix() || security.credentials) return;
  log::Warning("without TLS, anyone who can reach ", address.ToString(), " can act as this user");
}

controller::ControllerOptions OptionsOf(const ControllerFlags& flags) {
  controller::ControllerOptions options;
  options.planner.nodes.head_node = DefaultNodeName();
  if (flags.node_timeout_seconds > 0)
    options.node_timeout = absl::Seconds(flags.node_timeout_seconds);
  if (flags.keep_jobs > 0) options.archive.finished_jobs_kept = flags.keep_jobs;
  if (flags.keep_output_bytes > 0) options.outputs.max_bytes_per_job = flags.keep_output_bytes;
  return options;
}

agent::ExchangeOptions OptionsOf(const AgentFlags& flags) {
  const agent::ExchangeOptions usual;
  return {.modex_cutoff = flags.modex_cutoff.value_or(usual.modex_cutoff),
          .tree_width = flags.tree_width.value_or(usual.tree_width),
          .max_direct_nodes = flags.max_direct_nodes.value_or(usual.max_direct_nodes)};
}

absl::StatusOr<agent::Foothold> TakeFoothold(const AgentFlags& flags) {
  std::error_code error;
  const std::string directory = std::filesystem::absolute(flags.run_directory, error);
  if (error) return absl::InvalidArgumentError("--run-dir needs a directory");
  agent::KeeperOptions keeper{.program = KeeperProgram()};
  if (flags.keeper_grace_seconds) keeper.grace = absl::Seconds(*flags.keeper_grace_seconds);
  return agent::Foothold::Take(directory, keeper);
}

}  // namespace

absl::Status RunController(const ConnectionFlags& flags, const ControllerFlags& controller_flags) {
  const absl::StatusOr<rpc::Address> address = rpc::Address::Parse(controller_flags.listen);
  if (!address.ok()) return address.status();
  if (controller_flags.state.find("://") != std::string::npos) {
    return absl::InvalidArgumentError("--state needs a directory: no other store is supported");
  }
  const auto security = SecurityFor(flags, {*address}, rpc::Role::kController);
  if (!security.ok()) return security.status();
  RaiseDescriptorLimit();

  EventLoop loop;
  controller::ControllerOptions options = OptionsOf(controller_flags);
  const auto store = OpenState(loop, controller_flags.state, options);
  if (!store.ok()) return store.status();
  controller::Controller controller(loop, **store, options);
  MUSTER_RETURN_IF_ERROR(LoadController(loop, controller));
  transport::Transport transport(loop, *security);
  const StopSignals stop(loop);
  MUSTER_RETURN_IF_ERROR(
      Serve(transport, *address, rpc::Role::kController, controller.router()).status());
  WarnIfInsecure(*security, *address);
  loop.Run();
  if (address->is_unix()) unlink(address->path.c_str());
  return absl::OkStatus();
}

absl::Status RunAgent(const ConnectionFlags& flags, const AgentFlags& agent_flags) {
  const absl::StatusOr<rpc::Address> address = rpc::Address::Parse(agent_flags.listen);
  if (!address.ok()) return address.status();
  absl::StatusOr<std::vector<rpc::Address>> addresses = NamedControllers(flags);
  if (!addresses.ok()) return addresses.status();
  if (addresses->empty()) return absl::InvalidArgumentError("--controller is required");
  agent::AgentOptions options{
      .name = agent_flags.name.empty() ? DefaultNodeName() : agent_flags.name,
      .slots = agent_flags.slots,
      .exchange = OptionsOf(agent_flags)};
  if (!rpc::IsValidName(options.name)) {
    return absl::InvalidArgumentError("--name may have only letters, digits and the signs . _ - @");
  }
  for (const rpc::Address& each : *addresses) options.controllers.push_back(each.ToString());
  addresses->push_back(*address);
  const auto security = SecurityFor(flags, *addresses, rpc::Role::kAgent);
  if (!security.ok()) return security.status();
  absl::StatusOr<agent::Foothold> foothold = TakeFoothold(agent_flags);
  if (!foothold.ok()) return foothold.status();
  const bool agent_resumes = foothold->keeper.was_there();

  EventLoop loop;
  transport::Transport transport(loop, *security);
  absl::Status outcome;
  JoinAgentTo(transport, loop, outcome, options);
  agent::Agent agent(loop, *std::move(foothold), std::move(options));
  rpc::Router router;
  agent.AddRoutes(router);
  const StopSignals stop(loop);
  // The peers of a job that this agent takes back know it by the port of the one before.
  const std::string port_file = agent_flags.run_directory + "/port";
  rpc::Address wanted = *address;
  if (agent_resumes && wanted.port == 0)
    wanted.port = std::atoi(ReadFile(port_file).value_or("").c_str());
  const absl::StatusOr<rpc::Address> bound = Serve(transport, wanted, rpc::Role::kAgent, router);
  if (!bound.ok()) return bound.status();
  std::ofstream(port_file) << bound->port;
  WarnIfInsecure(*security, *bound);
  agent.set_address(bound->ToString());
  loop.Run();
  if (address->is_unix()) unlink(address->path.c_str());
  return outcome;
}

}  // namespace muster::cli
