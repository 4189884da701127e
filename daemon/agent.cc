// `muster agent`. It stays in the foreground, and leaves ranks running when it stops.

#include "agent/agent.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "agent/metrics.h"
#include "common/base/posix.h"
#include "common/check.h"
#include "common/net/own_addresses.h"
#include "common/net/tcp_socket.h"
#include "common/spec/words.h"
#include "daemon/commands.h"
#include "daemon/health_check.h"
#include "daemon/monitor.h"
#include "daemon/serve.h"

namespace muster::daemon {
namespace {

// The controller replaces a wildcard by the address that the agent dials from. On the controller's
// own host that may be loopback, which would lead each peer to itself.
std::string HostToAnnounce(const rpc::Address& listen,
                           const std::vector<rpc::Address>& controllers) {
  if (!listen.is_wildcard()) return listen.host;
  const auto local = std::ranges::find_if(controllers, [](const rpc::Address& each) {
    return each.is_unix() || LeadsToLoopback(each.host);
  });
  if (local == controllers.end()) return listen.host;
  // Of several networks, peers use the one on which they find the controller's name.
  const std::vector<std::string> own = OwnAddresses();
  const bool by_name = own.size() > 2 && !local->is_unix() && IsNetworkName(local->host);
  return by_name ? local->host : own.front();
}

// Without TLS anyone may claim to be anyone. A certificate says no more than "controller".
bool AreOwn(const std::vector<rpc::Address>& controllers, bool with_tls) {
  return std::ranges::all_of(controllers, [with_tls](const rpc::Address& each) {
    if (!each.is_unix()) return !with_tls;
    struct stat socket {};
    return stat(each.path.c_str(), &socket) == 0 && socket.st_uid == geteuid();
  });
}

absl::Status DescribeResources(const AgentFlags& flags, agent::AgentOptions& options) {
  const absl::StatusOr<uint64_t> memory =
      flags.memory.empty() ? agent::UsableMemory() : spec::ReadMemory(flags.memory);
  if (!memory.ok()) return spec::Invalid("--memory ", memory.status().message());
  options.memory_bytes = *memory;
  for (const std::string& label : flags.labels) {
    const absl::StatusOr<spec::Setting> setting = spec::ReadLabel(label);
    if (!setting.ok()) return spec::Invalid("--label ", setting.status().message());
    if (!options.labels.try_emplace(setting->name, ToText(setting->value)).second)
      return spec::Invalid("--label ", setting->name, " is given twice");
  }
  if (!flags.health_check.empty()) options.health_complaint = HealthCheck::kNotYetChecked;
  // Its ranks have neither its files nor its cgroups.
  if (flags.sidecar) return absl::OkStatus();
  options.muster_program = MusterProgram();
  options.cgroups = agent::FindHierarchies(/*prepares=*/true);
  return absl::OkStatus();
}

absl::Duration GraceOf(const AgentFlags& flags) {
  return flags.keeper_grace_seconds ? absl::Seconds(*flags.keeper_grace_seconds)
                                    : agent::KeeperOptions().grace;
}

absl::StatusOr<agent::AgentOptions> OptionsOf(const AgentFlags& flags,
                                              const std::vector<rpc::Address>& controllers) {
  const agent::ExchangeOptions usual;
  agent::AgentOptions options{
      .name = flags.name.empty() ? DefaultNodeName() : flags.name,
      .slots = flags.slots,
      .exchange = {.modex_cutoff = flags.modex_cutoff.value_or(usual.modex_cutoff),
                   .tree_width = flags.tree_width.value_or(usual.tree_width),
                   .max_direct_nodes = flags.max_direct_nodes.value_or(usual.max_direct_nodes)},
      .accounts = {flags.allow_root, flags.users},
      .sidecar = flags.sidecar,
      .serves_one_job = flags.in_mpijob,
      .controller_grace = GraceOf(flags)};
  for (const std::string& name : flags.pass_env) {
    if (name.empty() || name.find('=') != std::string::npos)
      return absl::InvalidArgumentError(
          Cat("--pass-env needs names of variables, not '", name, "'"));
    options.environment.passed.push_back(name);
  }
  for (const rpc::Address& each : controllers) options.controllers.push_back(each.ToString());
  if (controllers.empty()) return absl::InvalidArgumentError("--controller is required");
  if (geteuid() == 0 && !flags.users.empty())
    return absl::InvalidArgumentError(
        "--users is for an agent without root; this one runs each job as its own user");
  if (!rpc::IsValidName(options.name)) {
    return absl::InvalidArgumentError("--name may have only letters, digits and the signs . _ - @");
  }
  MUSTER_RETURN_IF_ERROR(DescribeResources(flags, options));
  return options;
}

absl::StatusOr<agent::NodeSetup> SetUpNode(const AgentFlags& flags) {
  std::error_code error;
  const std::string directory = std::filesystem::absolute(flags.run_directory, error);
  if (error) return absl::InvalidArgumentError("--run-dir needs a directory");
  const agent::KeeperOptions keeper{.program = flags.sidecar ? "" : KeeperProgram(),
                                    .grace = GraceOf(flags)};
  absl::StatusOr<agent::NodeSetup> setup = agent::NodeSetup::Take(directory, keeper);
  // Every user's ranks must get to the socket.
  if (struct stat status{}; geteuid() == 0 && setup.ok() && stat(directory.c_str(), &status) == 0)
    chmod(directory.c_str(), status.st_mode | S_IXGRP | S_IXOTH);
  return setup;
}

// A sidecar starts before its keeper, whose image may take long to arrive. UNAVAILABLE if it is
// told to stop first.
absl::StatusOr<agent::NodeSetup> AwaitNodeSetup(EventLoop& loop, const StopSignals& stop,
                                                const AgentFlags& flags) {
  constexpr absl::Duration kInterval = absl::Milliseconds(50);
  for (bool first = true;; first = false) {
    absl::StatusOr<agent::NodeSetup> setup = SetUpNode(flags);
    if (!absl::IsUnavailable(setup.status())) return setup;
    if (first) log::Info(setup.status().message(), "; waiting");
    const Subscription pause = loop.After(kInterval, [&] { loop.Stop(); });
    loop.Run();
    if (stop.heard()) return setup;
  }
}

std::vector<Subscription> Show(agent::Core& core, Monitor* monitor) {
  if (monitor == nullptr) return {};
  monitor->set_readiness([&core] { return core.ready(); });
  return agent::Measure(core, monitor->metrics());
}

}  // namespace

absl::Status RunAgent(const ConnectionFlags& flags, const AgentFlags& agent_flags) {
  log::Start(agent_flags.watch.log_level, agent_flags.watch.log_format);
  const std::string program = OwnProgram();
  const absl::StatusOr<rpc::Address> address = rpc::Address::Parse(agent_flags.listen);
  if (!address.ok()) return address.status();
  absl::StatusOr<std::vector<rpc::Address>> addresses = NamedControllers(flags);
  if (!addresses.ok()) return addresses.status();
  absl::StatusOr<agent::AgentOptions> options = OptionsOf(agent_flags, *addresses);
  if (!options.ok()) return options.status();
  const std::string own_host = HostToAnnounce(*address, *addresses);
  addresses->push_back(*address);
  const auto security = SecurityFor(flags, *addresses, rpc::Role::kAgent);
  if (!security.ok()) return security.status();
  addresses->pop_back();
  options->accounts.controller_is_owner =
      std::bind_front(AreOwn, *addresses, security->credentials.has_value());

  EventLoop loop;
  const StopSignals stop(loop);
  const auto monitor = Monitor::Start(loop, agent_flags.watch.metrics);
  if (!monitor.ok()) return monitor.status();
  absl::StatusOr<agent::NodeSetup> setup = AwaitNodeSetup(loop, stop, agent_flags);
  if (!setup.ok()) return stop.heard() ? absl::OkStatus() : setup.status();
  if (agent_flags.sidecar && geteuid() != 0) options->accounts.keepers_user = setup->keeper.user();
  const std::string port_file = agent_flags.run_directory + "/port";
  const rpc::Address wanted = WithLastPort(*address, port_file, setup->keeper.was_there());

  transport::Transport transport(loop, *security);
  MeasureCertificate(transport, monitor->get());
  absl::Status outcome;
  JoinAgentTo(transport, loop, outcome, *options);
  agent::Agent agent(loop, *std::move(setup), *std::move(options));
  const std::vector<Subscription> measuring = Show(agent.core(), monitor->get());
  std::optional<HealthCheck> health;
  if (!agent_flags.health_check.empty()) {
    health.emplace(loop, agent_flags.health_check, agent_flags.health_interval,
                   std::bind_front(&agent::Core::SetHealth, &agent.core()));
  }
  rpc::Router router;
  agent.AddRoutes(router);
  const absl::StatusOr<rpc::Address> bound =
      Serve(transport, *security, wanted, rpc::Role::kAgent, router);
  if (!bound.ok()) return bound.status();
  std::ofstream(port_file) << bound->port;
  agent.set_address(rpc::Address{bound->path, own_host, bound->port}.ToString());
  loop.Run();
  // The end of a pod's work takes the keeper along, and an exit would count as the pod's failure.
  if (agent_flags.in_mpijob && absl::IsInternal(outcome) && !stop.heard())
    StartAfresh(program, Cat(outcome.message()));
  if (address->is_unix()) unlink(address->path.c_str());
  return outcome;
}

}  // namespace muster::daemon
