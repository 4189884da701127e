#include "agent/keeper/children.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <string>

#include "common/base/posix.h"

namespace muster::keeper {
namespace {

// What /proc/ENTRY/status says of a process. /proc may belong to an outer pid namespace, so the
// ids in it are not always the ones that this process sees.
struct ProcessIds {
  pid_t outer = 0;
  pid_t outer_parent = 0;
  pid_t inner = 0;
};

// The last number on the line of `label`; 0 if there is none.
pid_t LastNumber(const std::string& status, std::string_view label) {
  const size_t line = status.find(label);
  if (line == std::string::npos) return 0;
  const size_t tab = status.rfind('\t', status.find('\n', line + 1));
  return static_cast<pid_t>(std::strtol(status.c_str() + tab + 1, nullptr, 10));
}

ProcessIds IdsOf(const std::string& entry) {
  const std::string status = ReadFile("/proc/" + entry + "/status").value_or("");
  return {.outer = LastNumber(status, "\nPid:"),
          .outer_parent = LastNumber(status, "\nPPid:"),
          .inner = LastNumber(status, "\nNSpid:")};
}

// A /proc directory names a process whatever the namespace. Kernels before 5.1 need its number.
void Kill(const std::string& entry, const ProcessIds& ids) {
  const Fd process(open(("/proc/" + entry).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (syscall(SYS_pidfd_send_signal, process.get(), SIGKILL, nullptr, 0) == 0) return;
  if (ids.outer_parent == getpid()) kill(ids.outer, SIGKILL);
}

}  // namespace

void BecomeSubreaper(const char* name) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_NAME, name);
}

bool ReapChildren(const std::function<void(pid_t, int)>& on_exit) {
  while (true) {
    int wait_status = 0;
    const pid_t pid = waitpid(-1, &wait_status, WNOHANG);
    if (pid <= 0) return pid == 0;
    on_exit(pid, wait_status);
  }
}

int KillChildren(const std::set<pid_t>& spared) {
  const pid_t self = IdsOf("self").outer;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir("/proc"), closedir);
  if (self == 0 || !listing) return 0;
  int found = 0;
  while (const dirent* entry = readdir(listing.get())) {
    if (entry->d_name[0] < '1' || entry->d_name[0] > '9') continue;
    const ProcessIds ids = IdsOf(entry->d_name);
    if (ids.outer_parent != self) continue;
    if (spared.contains(ids.inner != 0 ? ids.inner : ids.outer)) continue;
    Kill(entry->d_name, ids);
    ++found;
  }
  return found;
}

}  // namespace muster::keeper
