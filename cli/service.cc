// `muster up` and `muster down`: a controller and an agent in one background process of this user.

#include <absl/time/clock.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <cerrno>
#include <csignal>
#include <filesystem>

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/daemons/serve.h"
#include "cli/report.h"
#include "cli/run/arguments.h"
#include "cli/standalone.h"
#include "cli/state.h"
#include "common/base/posix.h"
#include "common/base/unix_socket.h"
#include "common/check.h"
#include "common/file_lock.h"
#include "common/log.h"
#include "common/rpc/public_methods.h"
#include "common/rpc/socket_channel.h"
#include "common/spec/builder.h"

namespace muster::cli {
namespace {

constexpr absl::Duration kStartTimeout = absl::Seconds(60);
// For jobs to end, and then again for the process to.
constexpr absl::Duration kStopTimeout = absl::Seconds(10);

// What the new process writes to its parent, in place of an error.
constexpr std::string_view kReady = "ready";

absl::StatusOr<ServiceFiles> LocateService() {
  if (std::optional<ServiceFiles> files = ServiceFiles::Locate()) return *std::move(files);
  return absl::FailedPreconditionError("the service needs a directory: set HOME or MUSTER_HOME");
}

// Lets go of everything that ties this process to its caller, but for `ready`.
void Detach(const ServiceFiles& files, Fd& ready) {
  constexpr off_t kMaxLogBytes = 8 << 20;
  constexpr int kReadyFd = STDERR_FILENO + 1;
  setsid();
  struct stat log {};
  if (stat(files.log().c_str(), &log) == 0 && log.st_size > kMaxLogBytes) {
    rename(files.log().c_str(), (files.log() + ".old").c_str());
  }
  dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
  dup2(open(files.log().c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600), STDOUT_FILENO);
  dup2(STDOUT_FILENO, STDERR_FILENO);
  ready.Reset(dup2(ready.Release(), kReadyFd));
  closefrom(kReadyFd + 1);
  std::ignore = chdir("/");
}

void RemoveSockets(const ServiceFiles& files) {
  unlink(files.address().path.c_str());
  unlink(files.command_socket().c_str());
}

absl::Status RunService(const ServiceFiles& files, const FleetOptions& hosts, uint32_t slots,
                        Fd& ready) {
  // Two `muster up` at once take turns here, so that the second finds the first one serving.
  absl::StatusOr<Fd> starting = LockDirectory(files.directory, "start.lock", LockWait::kWait);
  if (!starting.ok()) return starting.status();
  if (files.RunningProcess()) return absl::OkStatus();
  absl::StatusOr<NodeChoice> nodes = NodeChoice::Make(hosts, files.directory, slots);
  if (!nodes.ok()) return nodes.status();

  absl::StatusOr<Fd> serving;  // Released last: `muster down` waits for it.
  EventLoop loop;
  absl::StatusOr<State> state = State::Open(loop, {files.directory});
  if (!state.ok()) return state.status();
  log::Start(log::Level::kInfo);
  Standalone service(loop, std::move(state->store), {.outputs = state->shelf}, *std::move(nodes));
  MUSTER_RETURN_IF_ERROR(service.Start());
  unlink(files.address().path.c_str());  // The locks show that nobody serves it.
  transport::Transport transport(loop, {});
  MUSTER_RETURN_IF_ERROR(
      transport.Listen(files.address(), rpc::Role::kController, service.router()).status());
  Fd listener = ListenUnix(files.command_socket(), 0600);
  if (!listener) {
    return absl::FailedPreconditionError(
        Cat("cannot listen on ", files.command_socket(), ": ", ErrorText(errno)));
  }
  const rpc::SocketServer commands(loop, std::move(listener), service.router());
  const StopSignals stop(loop);
  serving = LockDirectory(files.directory, ServiceFiles::kLockName);
  if (!serving.ok()) return serving.status();
  starting->Reset();
  WriteAll(ready.get(), kReady);
  ready.Reset();

  loop.Run();
  // Sockets that are left say that jobs wait for the next service, as after a crash.
  if (!service.has_jobs()) RemoveSockets(files);
  return service.health();
}

[[noreturn]] void BecomeService(const ServiceFiles& files, const FleetOptions& hosts,
                                uint32_t slots, Fd ready) {
  Detach(files, ready);
  const absl::Status status = RunService(files, hosts, slots, ready);
  if (ready) WriteAll(ready.get(), status.ok() ? std::string(kReady) : Cat(status.message()));
  _exit(ExitStatusOf(status));
}

absl::StatusOr<FleetOptions> HostsOf(const UpFlags& flags) {
  spec::Builder builder({"", DefaultNodeName(), ReadUserFile});
  builder.AddApp();
  if (!flags.host_file.empty()) MUSTER_RETURN_IF_ERROR(builder.Apply("hostfile", flags.host_file));
  if (!flags.hosts.empty()) {
    const absl::StatusOr<spec::HostList> list = spec::ParseHostList(flags.hosts);
    if (!list.ok()) return list.status();
    builder.AddHostsOfJob(*list);
  }
  FleetOptions fleet{HostsNamedIn(*builder.Finish()), flags.ssh};
  // The service leaves this directory.
  const size_t slash = fleet.ssh.command.find_first_of("/ '\"");
  if (slash != std::string::npos && slash > 0 && fleet.ssh.command[slash] == '/')
    fleet.ssh.command = Cat("'", std::filesystem::current_path().string(), "'/", fleet.ssh.command);
  return fleet;
}

// One that has been killed holds its locks and its socket until its last thread has gone.
bool IsServing(const ServiceFiles& files) {
  const absl::Time deadline = absl::Now() + kStopTimeout;
  while (files.RunningProcess() && absl::Now() < deadline) {
    // It speaks first. This is no call, because the process may have to fork afterwards.
    const Fd socket = ConnectUnix(files.address().path);
    pollfd greeting{.fd = socket.get(), .events = POLLIN};
    char byte = 0;
    if (poll(&greeting, 1, socket ? 1000 : 2) == 1 && read(socket.get(), &byte, 1) == 1)
      return true;
  }
  return files.RunningProcess().has_value();
}

absl::Status EndAllJobs(const ServiceFiles& files) {
  const std::unique_ptr<Client> client = Client::ConnectTo(files);
  const auto list = client->CallForAllPages(rpc::kList, {});
  if (!list.ok()) return list.status();
  for (const int signal : {SIGTERM, SIGKILL}) {
    // The newest first, so that no queued job starts in the slots of one that ends.
    for (auto job = list->jobs().rbegin(); job != list->jobs().rend(); ++job) {
      v1::SignalRequest request;
      request.set_job_id(job->id());
      request.set_signal(signal);
      request.set_end_job(true);
      MUSTER_RETURN_IF_ERROR(client->Call(rpc::kSignal, request).status());
    }
    const absl::Time deadline = absl::Now() + kStopTimeout;
    for (const v1::Job& job : list->jobs()) {
      v1::WaitRequest request;
      request.set_job_id(job.id());
      client->Call(rpc::kWait, request, deadline - absl::Now()).IgnoreError();
    }
  }
  return absl::OkStatus();
}

// Returns whether the service has gone.
bool SignalAndWait(const ServiceFiles& files, int signal) {
  const absl::Time deadline = absl::Now() + kStopTimeout;
  // The id is 0 for a process in another pid namespace, which is not ours to signal.
  if (const std::optional<pid_t> pid = files.RunningProcess(); pid > 0) kill(*pid, signal);
  while (files.RunningProcess() && absl::Now() < deadline) absl::SleepFor(absl::Milliseconds(2));
  return !files.RunningProcess();
}

}  // namespace

absl::Status Up(const UpFlags& flags) {
  const absl::StatusOr<FleetOptions> hosts = HostsOf(flags);
  if (!hosts.ok()) return hosts.status();
  const absl::StatusOr<ServiceFiles> files = LocateService();
  if (!files.ok()) return files.status();
  if (IsServing(*files)) {
    Remark(flags.slots == 0 && hosts->hosts.empty()
               ? "the service is up already"
               : "the service is up already; these options take effect after 'muster down'");
    return absl::OkStatus();
  }
  MUSTER_RETURN_IF_ERROR(MakePrivateDirectory(files->directory));
  std::optional<FdPair> pipe = MakePipe();
  const pid_t pid = pipe ? fork() : -1;
  if (pid < 0)
    return absl::ResourceExhaustedError(Cat("cannot start a process: ", ErrorText(errno)));
  if (pid == 0) {
    pipe->first.Reset();
    BecomeService(*files, *hosts, flags.slots, std::move(pipe->second));
  }
  pipe->second.Reset();

  std::string word(PIPE_BUF, '\0');
  pollfd readable{.fd = pipe->first.get(), .events = POLLIN};
  const bool answered =
      poll(&readable, 1, absl::ToInt64Milliseconds(kStartTimeout + flags.ssh.timeout)) == 1;
  word.resize(answered ? std::max<ssize_t>(0, read(readable.fd, word.data(), word.size())) : 0);
  if (word == kReady) return absl::OkStatus();
  kill(pid, SIGKILL);
  return absl::InternalError(
      Cat("the service did not start: ", word.empty() ? "see " + files->log() : word));
}

absl::Status Down() {
  const absl::StatusOr<ServiceFiles> files = LocateService();
  if (!files.ok()) return files.status();
  // A service that was killed has left its jobs with the keeper, and only a new one can end them.
  if (!IsServing(*files) && access(files->address().path.c_str(), F_OK) == 0) {
    MUSTER_RETURN_IF_ERROR(Up({}));
  }
  if (!files->RunningProcess()) {
    Remark("no service is up");
    return absl::OkStatus();
  }
  if (const absl::Status status = EndAllJobs(*files); !status.ok()) Remark(Cat(status.message()));
  if (!SignalAndWait(*files, SIGTERM) && !SignalAndWait(*files, SIGKILL))
    return absl::InternalError("the service does not stop");
  // Unless another has been started meanwhile.
  const absl::StatusOr<Fd> starting = LockDirectory(files->directory, "start.lock");
  if (starting.ok() && !files->RunningProcess()) RemoveSockets(*files);
  return absl::OkStatus();
}

}  // namespace muster::cli
