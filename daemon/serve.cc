#include "daemon/serve.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <climits>
#include <csignal>

#include "common/base/posix.h"
#include "common/log.h"
#include "common/net/tcp_socket.h"
#include "common/program/settings.h"
#include "common/spec/words.h"

namespace muster::daemon {
namespace {

bool IsFree(const rpc::Address& address) {
  const Fd probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int yes = 1;
  setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  const sockaddr_in any{.sin_family = AF_INET, .sin_port = htons(address.port)};
  return bind(probe.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any) == 0;
}

void MaskStopSignals(int how) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM}) sigaddset(&signals, signal);
  pthread_sigmask(how, &signals, nullptr);
}

}  // namespace

rpc::Address WithLastPort(rpc::Address address, const std::string& port_file, bool resumes) {
  if (address.port != 0) return address;
  address.port = std::atoi(ReadFile(port_file).value_or("").c_str());
  if (!resumes && !IsFree(address)) address.port = 0;
  return address;
}

absl::StatusOr<rpc::Address> Serve(transport::Transport& transport,
                                   const transport::Security& security, const rpc::Address& address,
                                   rpc::Role role, const rpc::Router& router) {
  // Without TLS, opening more addresses than were asked for would let strangers in.
  const bool hidden = !address.is_unix() && IsHiddenByLoopback(address.host);
  rpc::Address wanted = address;
  if (hidden && security.credentials) wanted.host = "0.0.0.0";
  absl::StatusOr<rpc::Address> bound = transport.Listen(wanted, role, router);
  if (!bound.ok()) return bound;
  bound->host = address.host;
  log::Info(
      rpc::RoleName(role), " listening on ", bound->ToString(),
      wanted.host == address.host ? "" : ", and on every address since that name is loopback here");
  if (address.is_unix() || security.credentials) return bound;
  log::Warning("without TLS, anyone who can reach ", bound->ToString(), " can act as this user");
  if (hidden)
    log::Warning(address.host,
                 " is a loopback address here; to let other hosts in, give --listen an IP address");
  return bound;
}

StopSignals::StopSignals(EventLoop& loop) {
  const auto stop = [this, &loop] {
    heard_ = true;
    log::Info("stopping");
    loop.Stop();
  };
  // The loop puts this back. A daemon that is leaving of its own accord is then only hurried.
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int /*signal*/) { _exit(0); });
  interrupt_ = loop.OnSignal(SIGINT, stop);
  terminate_ = loop.OnSignal(SIGTERM, stop);
  MaskStopSignals(SIG_UNBLOCK);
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
  if (transport.certificate_expiry())
    options.certificate_expiry = [&] { return *transport.certificate_expiry(); };
  options.on_fatal = [&](const absl::Status& status) {
    outcome = status;
    loop.Stop();
  };
  options.on_left = [&] { loop.Stop(); };
}

void StartAfresh(const std::string& program, const std::string& why) {
  log::Warning(why);
  std::vector<std::string> words = spec::Split(ReadFile("/proc/self/cmdline").value_or(""), '\0');
  words.pop_back();
  // Not at once: gRPC's threads still use theirs.
  close_range(STDERR_FILENO + 1, UINT_MAX, CLOSE_RANGE_CLOEXEC);
  // A container's first process would lose those that come before it has a handler again.
  MaskStopSignals(SIG_BLOCK);
  execv(program.c_str(), NullTerminated(words).data());
  log::Error("cannot run ", program, ": ", ErrorText(errno));
  _exit(kExitInternal);
}

}  // namespace muster::daemon
