// `muster guest-agent`: the other end of a Fleet. It makes no file, and its ranks end with it.

#include <csignal>

#include "agent/agent.h"
#include "cli/commands.h"
#include "cli/daemons/serve.h"
#include "cli/ssh/fleet.h"
#include "common/base/codec.h"
#include "common/base/posix.h"
#include "common/log.h"
#include "common/spec/words.h"

namespace muster::cli {
namespace {

std::string ReadInput(size_t bytes) {
  std::string text(bytes, '\0');
  size_t got = 0;
  for (ssize_t count = 1; got < bytes && count > 0; got += std::max<ssize_t>(count, 0)) {
    count = read(STDIN_FILENO, text.data() + got, bytes - got);
  }
  return text.substr(0, got);
}

absl::StatusOr<wire::Invitation> ReadInvitation() {
  constexpr uint32_t kMaxBytes = 64 << 10;
  const uint32_t length = Decode<uint32_t>(ReadInput(sizeof length)).value_or(0);
  wire::Invitation invitation;
  if (length <= kMaxBytes && invitation.ParseFromString(ReadInput(length)) &&
      invitation.protocol_version() >= kDaemonProtocolVersion)
    return invitation;
  return absl::FailedPreconditionError(
      "no invitation came on stdin; the launch agent must pass that on");
}

// Whoever has just logged in here can surely be reached.
std::vector<std::string> ControllerAddresses(const wire::Invitation& invitation) {
  std::vector<std::string> hosts(invitation.hosts().begin(), invitation.hosts().end());
  const std::string caller = spec::Split(std::string(GetEnv("SSH_CONNECTION")), ' ').front();
  std::stable_partition(hosts.begin(), hosts.end(),
                        [&](const std::string& host) { return host == caller; });
  for (std::string& host : hosts)
    host = rpc::Address{.host = host, .port = static_cast<uint16_t>(invitation.port())}.ToString();
  return hosts;
}

}  // namespace

absl::Status RunGuestAgent() {
  const absl::StatusOr<wire::Invitation> invitation = ReadInvitation();
  if (!invitation.ok()) return invitation.status();
  absl::StatusOr<agent::Foothold> foothold = agent::Foothold::Take(
      "", {.program = KeeperProgram()},
      invitation->with_devices() ? agent::Detail::kDevices : agent::Detail::kCpus);
  if (!foothold.ok()) return foothold.status();

  log::Start(log::Level::kWarning);
  EventLoop loop;
  transport::Transport transport(
      loop, {transport::Credentials{invitation->authority(), invitation->certificate(),
                                    invitation->key()}});
  absl::Status outcome;
  agent::AgentOptions options{
      .name = invitation->name(),
      .slots = invitation->slots(),
      .controllers = ControllerAddresses(*invitation),
      // Other than ssh, a launch agent may pass on that of the service.
      .environment = {.whole = !invitation->for_service() || !GetEnv("SSH_CONNECTION").empty()}};
  JoinAgentTo(transport, loop, outcome, options);
  // Those addresses are all of one controller, which may be a command that its user has suspended.
  options.dial_controller = [&](const std::string& to) {
    return transport.Dial(to, rpc::Role::kController);
  };
  agent::Agent agent(loop, *std::move(foothold), std::move(options));
  rpc::Router router;
  agent.AddRoutes(router);
  const absl::StatusOr<rpc::Address> bound =
      transport.Listen({.host = "0.0.0.0"}, rpc::Role::kAgent, router);
  if (!bound.ok()) return bound.status();
  agent.set_address(bound->ToString());

  const StopSignals stop(loop);
  const Subscription lifeline = loop.OnReadable(STDIN_FILENO, [&] { loop.Stop(); });
  loop.Run();
  return outcome;
}

}  // namespace muster::cli
