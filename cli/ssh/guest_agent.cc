// `muster guest-agent`: the other end of a Fleet.

#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "agent/agent.h"
#include "cli/commands.h"
#include "cli/daemons/serve.h"
#include "cli/ssh/fleet.h"
#include "common/base/codec.h"
#include "common/base/posix.h"
#include "common/check.h"
#include "common/file_lock.h"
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

// Without a `directory` it makes no file, and its ranks end with it.
absl::StatusOr<agent::Foothold> TakeGuestFoothold(const wire::Invitation& invitation,
                                                  const std::string& directory) {
  const agent::KeeperOptions keeper{.program = KeeperProgram(),
                                    .grace = absl::Milliseconds(invitation.grace_ms())};
  const agent::Detail detail =
      invitation.with_devices() ? agent::Detail::kDevices : agent::Detail::kCpus;
  if (directory.empty()) return agent::Foothold::Take("", keeper, detail);
  MUSTER_RETURN_IF_ERROR(MakePrivateDirectory(directory));
  if (struct stat status{}; lstat(directory.c_str(), &status) != 0 || status.st_uid != geteuid())
    return absl::PermissionDeniedError(Cat(directory, " belongs to another user"));
  // After a break in the network, the last agent may not know that its login is over.
  if (const std::optional<pid_t> last = LockHolder(directory, "agent.lock"); last > 0)
    kill(*last, SIGKILL);
  // The service learns that this agent has gone when its stderr ends, so the keeper must not hold
  // it.
  const Fd errors = Duplicate(STDERR_FILENO);
  dup2(Fd(open("/dev/null", O_WRONLY | O_CLOEXEC)).get(), STDERR_FILENO);
  absl::StatusOr<agent::Foothold> foothold = agent::Foothold::Take(directory, keeper, detail);
  dup2(errors.get(), STDERR_FILENO);
  return foothold;
}

}  // namespace

absl::Status RunGuestAgent() {
  const absl::StatusOr<wire::Invitation> invitation = ReadInvitation();
  if (!invitation.ok()) return invitation.status();
  // Not TMPDIR, which may be another at the next login.
  const std::string& name = invitation->run_directory_name();
  const std::string directory = name.empty() ? "" : "/tmp/" + name;
  absl::StatusOr<agent::Foothold> foothold = TakeGuestFoothold(*invitation, directory);
  if (!foothold.ok()) return foothold.status();
  const std::string port_file = directory.empty() ? "/dev/null" : directory + "/port";
  const rpc::Address wanted =
      WithLastPort({.host = "0.0.0.0"}, port_file, foothold->keeper.was_there());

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
  const absl::StatusOr<rpc::Address> bound = transport.Listen(wanted, rpc::Role::kAgent, router);
  if (!bound.ok()) return bound.status();
  std::ofstream(port_file) << bound->port;
  agent.set_address(bound->ToString());

  const StopSignals stop(loop);
  const Subscription lifeline = loop.OnReadable(STDIN_FILENO, [&] {
    if (!ReadInput(1).empty()) agent.core().ReleaseAll();
    loop.Stop();
  });
  loop.Run();
  std::error_code ignored;
  if (!directory.empty() && agent.core().jobs().empty())
    std::filesystem::remove_all(directory, ignored);
  return outcome;
}

}  // namespace muster::cli
