// `muster up`: a controller and an agent in one background process of this user.

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <cerrno>
#include <csignal>
#include <filesystem>

#include "cli/client/standalone.h"
#include "cli/commands/commands.h"
#include "cli/commands/presence.h"
#include "common/base/posix.h"
#include "common/base/unix_socket.h"
#include "common/check.h"
#include "common/file_lock.h"
#include "common/log.h"
#include "common/program/report.h"
#include "common/rpc/socket_channel.h"
#include "common/spec/builder.h"
#include "daemon/serve.h"
#include "daemon/state.h"

namespace muster::cli {
namespace {

constexpr absl::Duration kStartTimeout = absl::Seconds(60);

// What the new process writes to its parent, in place of an error.
constexpr std::string_view kReady = "ready";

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

// A service that takes over the jobs of one that was killed is started as that was, unless it is
// told otherwise.
absl::Status Recall(const ServiceFiles& files, RemoteOptions& remote, uint32_t& slots) {
  wire::ServiceRecord record;
  const bool resumes =
      HasLeftJobs(files) && record.ParseFromString(ReadFile(files.record()).value_or(""));
  if (!resumes || record.id().empty()) record.set_id(RandomHex(16));
  remote.service_id = record.id();
  if (resumes && remote.hosts.empty() && slots == 0) {
    remote.resumes = true;
    remote.hosts.assign(record.hosts().begin(), record.hosts().end());
    slots = record.slots();
    if (remote.hosts.empty()) return absl::OkStatus();
    if (remote.ssh.command.empty()) remote.ssh.command = record.launch_agent();
    remote.ssh.timeout = absl::Milliseconds(record.launch_timeout_ms());
    remote.ssh.node_timeout = absl::Milliseconds(record.node_timeout_ms());
    return absl::OkStatus();
  }
  record.mutable_hosts()->Assign(remote.hosts.begin(), remote.hosts.end());
  record.set_slots(slots);
  record.set_launch_agent(remote.ssh.command);
  record.set_launch_timeout_ms(absl::ToInt64Milliseconds(remote.ssh.timeout));
  record.set_node_timeout_ms(absl::ToInt64Milliseconds(remote.ssh.node_timeout));
  const std::string draft = files.record() + ".new";
  unlink(draft.c_str());
  // Without hosts nothing depends on it, and the service should start on a full disk to free it.
  if ((WriteNewFile(draft, record.SerializeAsString(), 0600) &&
       rename(draft.c_str(), files.record().c_str()) == 0) ||
      remote.hosts.empty())
    return absl::OkStatus();
  return absl::FailedPreconditionError(
      Cat("cannot write ", files.record(), ": ", ErrorText(errno)));
}

absl::Status RunService(const ServiceFiles& files, RemoteOptions hosts, uint32_t slots, Fd& ready) {
  // Two `muster up` at once take turns here, so that the second finds the first one serving.
  absl::StatusOr<Fd> starting = LockDirectory(files.directory, kStartLockName, LockWait::kWait);
  if (!starting.ok()) return starting.status();
  if (files.RunningProcess()) return absl::OkStatus();
  MUSTER_RETURN_IF_ERROR(Recall(files, hosts, slots));
  absl::StatusOr<NodeChoice> nodes = NodeChoice::Make(std::move(hosts), files.directory, slots);
  if (!nodes.ok()) return nodes.status();

  absl::StatusOr<Fd> serving;  // Released last: `muster down` waits for it.
  EventLoop loop;
  absl::StatusOr<daemon::State> state = daemon::State::Open(loop, {files.directory});
  if (!state.ok()) return state.status();
  log::Start(log::Level::kInfo);
  Standalone service(loop, std::move(state->store), {.outputs = state->output_store},
                     *std::move(nodes));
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
  const daemon::StopSignals stop(loop);
  // From `muster down`, which has ended the jobs as far as it could.
  const Subscription down = loop.OnSignal(SIGUSR1, [&] {
    service.KillRanks();
    loop.Stop();
  });
  serving = LockDirectory(files.directory, ServiceFiles::kLockName);
  if (!serving.ok()) return serving.status();
  starting->Reset();
  WriteAll(ready.get(), kReady);
  ready.Reset();

  loop.Run();
  if (!service.has_jobs()) NoteNoJobsLeft(files);
  return service.health();
}

[[noreturn]] void BecomeService(const ServiceFiles& files, const RemoteOptions& hosts,
                                uint32_t slots, Fd ready) {
  Detach(files, ready);
  const absl::Status status = RunService(files, hosts, slots, ready);
  if (ready) WriteAll(ready.get(), status.ok() ? std::string(kReady) : Cat(status.message()));
  _exit(ExitStatusOf(status));
}

absl::StatusOr<RemoteOptions> HostsOf(const UpFlags& flags) {
  spec::Builder builder({"", DefaultNodeName(), spec::ReadUserFile});
  builder.AddApp();
  if (!flags.host_file.empty()) MUSTER_RETURN_IF_ERROR(builder.Apply("hostfile", flags.host_file));
  if (!flags.hosts.empty()) {
    const absl::StatusOr<spec::HostList> list = spec::ParseHostList(flags.hosts);
    if (!list.ok()) return list.status();
    builder.AddHostsOfJob(*list);
  }
  RemoteOptions remote{HostsNamedIn(*builder.Finish()), flags.ssh};
  absl::StatusOr<std::optional<Allocation>> allocation = FindAllocation();
  if (!allocation.ok()) return allocation.status();
  remote.allocation = *std::move(allocation);
  if (remote.allocation && remote.hosts.empty()) remote.hosts = remote.allocation->hosts;
  // The service leaves this directory.
  const size_t slash = remote.ssh.command.find_first_of("/ '\"");
  if (slash != std::string::npos && slash > 0 && remote.ssh.command[slash] == '/')
    remote.ssh.command =
        Cat("'", std::filesystem::current_path().string(), "'/", remote.ssh.command);
  return remote;
}

}  // namespace

absl::Status Up(const UpFlags& flags) {
  const absl::StatusOr<RemoteOptions> hosts = HostsOf(flags);
  if (!hosts.ok()) return hosts.status();
  const absl::StatusOr<ServiceFiles> files = LocateService();
  if (!files.ok()) return files.status();
  if (IsServing(*files)) {
    Remark(flags.slots == 0 && flags.hosts.empty() && flags.host_file.empty()
               ? "the service is up already"
               : "the service is up already, and stays as it is; to change it, run 'muster down' "
                 "and then this command again");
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

}  // namespace muster::cli
