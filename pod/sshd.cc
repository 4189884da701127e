#include "pod/sshd.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "common/base/posix.h"
#include "pod/environment.h"

namespace muster::pod {
namespace {

// The user of Muster's image. The agent has it unless the template names the container's.
constexpr const char* kAgentUser = "65532";
// More than a controller's node timeout may be, so that it alone decides.
constexpr const char* kGraceMilliseconds = "630000";

// The keeper inherits the lock. A second one would take the socket away from the first.
Fd OpenLock(const Tools& tools) {
  const std::string path = tools.run() + "/keeper.lock";
  Fd lock(open(path.c_str(), O_RDONLY | O_CREAT, 0644));
  if (!lock) Fail("cannot open " + path + ": " + ErrorText(errno));
  return lock;
}

int BecomeKeeper(const Tools& tools, const std::vector<Fd>& listeners) {
  std::vector<std::string> command = {tools.libexec() + "/muster-keeper", "--stay"};
  command.insert(command.end(), {"--listen", tools.run() + "/keeper.sock", "--agent-user",
                                 kAgentUser, "--grace-ms", kGraceMilliseconds});
  for (const Fd& each : listeners)
    command.insert(command.end(), {"--probed-listener", std::to_string(each.get())});
  return Become(command);
}

int RunKeeperInForeground(const Tools& tools, const SshdPorts& ports) {
  const Fd lock = OpenLock(tools);
  if (!lock) return 1;
  // A container's first process gets no signal for which it has no handler.
  std::signal(SIGTERM, [](int /*signal*/) { _exit(0); });
  flock(lock.get(), LOCK_EX);
  return BecomeKeeper(tools, ports.Listen());
}

}  // namespace

int StartKeeperInBackground(const Tools& tools, const SshdPorts& ports) {
  const Fd lock = OpenLock(tools);
  if (!lock) return 1;
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) return 0;
  const std::vector<Fd> listeners = ports.Listen();
  const pid_t pid = fork();
  if (pid < 0) return Fail("cannot start the keeper: " + ErrorText(errno));
  if (pid > 0) return 0;
  setsid();
  // Whoever reads the caller's output must not wait for the keeper's end.
  const Fd null(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null.get(), fd);
  _exit(BecomeKeeper(tools, listeners));
}

int Sshd(const Tools& tools, int argc, char** argv) {
  bool in_foreground = false;
  SshdPorts ports;
  opterr = 0;
  for (int option = 0; (option = getopt(argc, argv, "C:c:DdE:f:Gg:h:o:p:Ttu:V")) != -1;) {
    // These only check or print the configuration.
    if (option == 'G' || option == 'T' || option == 't' || option == 'V') return 0;
    in_foreground = in_foreground || option == 'D' || option == 'd';
    ports.NoteOption(option, optarg);
  }
  RestoreContainersVariables();
  return in_foreground ? RunKeeperInForeground(tools, ports)
                       : StartKeeperInBackground(tools, ports);
}

}  // namespace muster::pod
