// `muster controller` and `muster agent`. Both stay in the foreground, and leave ranks running
// when they stop.

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "cli/commands.h"
#include "cli/standalone.h"
#include "cli/state.h"
#include "common/base/posix.h"
#include "common/check.h"
#include "common/log.h"
#include "common/spec/words.h"
#include "common/transport/transport.h"

namespace muster::cli {
namespace {

absl::StatusOr<rpc::Address> Serve(transport::Transport& transport, const rpc::Address& address,
                                   rpc::Role role, const rpc::Router& router) {
  absl::StatusOr<rpc::Address> bound = transport.Listen(address, role, router);
  if (!bound.ok()) return bound;
  log::Info(rpc::RoleName(role), " listening on ", bound->ToString());
  return bound;
}

bool IsFree(const rpc::Address& address) {
  const Fd probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int yes = 1;
  setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  const sockaddr_in any{.sin_family = AF_INET, .sin_port = htons(address.port)};
  return bind(probe.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any) == 0;
}

void WarnIfInsecure(const transport::Security& security, const rpc::Address& address) {
  if (address.is_unix() || security.credentials) return;
  log::Warning("without TLS, anyone who can reach ", address.ToString(), " can act as this user");
}

controller::ControllerOptions OptionsOf(const ControllerFlags& flags, const State& state) {
  controller::ControllerOptions options{.outputs = state.shelf};
  options.planner.nodes.head_node = DefaultNodeName();
  if (flags.node_timeout_seconds > 0)
    options.node_timeout = absl::Seconds(flags.node_timeout_seconds);
  if (flags.keep_jobs > 0) options.archive.finished_jobs_kept = flags.keep_jobs;
  if (flags.keep_output_bytes > 0) options.outputs.max_bytes_per_job = flags.keep_output_bytes;
  if (flags.name_quota_bytes > 0) options.names.bytes = flags.name_quota_bytes;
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
  absl::StatusOr<agent::Foothold> foothold = agent::Foothold::Take(directory, keeper);
  // Every user's ranks must get to the socket.
  if (struct stat status{};
      geteuid() == 0 && foothold.ok() && stat(directory.c_str(), &status) == 0)
    chmod(directory.c_str(), status.st_mode | S_IXGRP | S_IXOTH);
  return foothold;
}

// What a deposed leader holds in memory is of no more use, and the way back to standing by is the
// one that every start takes.
[[noreturn]] void StartAfresh(const std::string& program, const std::string& why) {
  log::Warning("this controller no longer leads, because ", why);
  std::vector<std::string> words = spec::Split(ReadFile("/proc/self/cmdline").value_or(""), '\0');
  words.pop_back();
  closefrom(STDERR_FILENO + 1);
  execv(program.c_str(), NullTerminated(words).data());
  log::Error("cannot run ", program, ": ", ErrorText(errno));
  _exit(kExitInternal);
}

}  // namespace

absl::Status RunController(const ConnectionFlags& flags, const ControllerFlags& controller_flags) {
  const absl::StatusOr<rpc::Address> address = rpc::Address::Parse(controller_flags.listen);
  if (!address.ok()) return address.status();
  const auto security = SecurityFor(flags, {*address}, rpc::Role::kController);
  if (!security.ok()) return security.status();
  RaiseDescriptorLimit();

  EventLoop loop;
  const absl::StatusOr<State> state =
      State::Open(loop, {.location = controller_flags.state,
                         .etcd_certs = controller_flags.etcd_certs,
                         .insecure = flags.insecure,
                         .on_deposed = std::bind_front(StartAfresh, OwnProgram())});
  if (!state.ok()) return state.status();
  log::Start(log::Level::kInfo);
  controller::Controller controller(loop, *state->store, OptionsOf(controller_flags, *state));
  if (!state->shared()) MUSTER_RETURN_IF_ERROR(LoadController(loop, controller));

  transport::Transport transport(loop, *security);
  const StopSignals stop(loop);
  MUSTER_RETURN_IF_ERROR(
      Serve(transport, *address, rpc::Role::kController, controller.router()).status());
  WarnIfInsecure(*security, *address);
  absl::Status outcome;
  if (state->shared()) {
    controller.Load([&](const absl::Status& status) {
      outcome = status;
      if (!status.ok()) loop.Stop();
    });
  }
  loop.Run();
  if (address->is_unix()) unlink(address->path.c_str());
  state->store->Resign([&] { loop.Stop(); });
  loop.Run();
  return outcome;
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
      .exchange = OptionsOf(agent_flags),
      .accounts = {agent_flags.allow_root, agent_flags.users}};
  if (geteuid() == 0 && !agent_flags.users.empty())
    return absl::InvalidArgumentError(
        "--users is for an agent without root; this one runs each job as its own user");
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
  log::Start(log::Level::kInfo);

  EventLoop loop;
  transport::Transport transport(loop, *security);
  absl::Status outcome;
  JoinAgentTo(transport, loop, outcome, options);
  agent::Agent agent(loop, *std::move(foothold), std::move(options));
  rpc::Router router;
  agent.AddRoutes(router);
  const StopSignals stop(loop);
  // The peers of a job that this agent takes back, or has yet to be sent, know it by the port of
  // the one before.
  const std::string port_file = agent_flags.run_directory + "/port";
  rpc::Address wanted = *address;
  if (wanted.port == 0) wanted.port = std::atoi(ReadFile(port_file).value_or("").c_str());
  if (address->port == 0 && !agent_resumes && !IsFree(wanted)) wanted.port = 0;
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
