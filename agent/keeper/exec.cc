#include "agent/keeper/exec.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "agent/keeper/account.h"
#include "common/base/posix.h"

namespace muster::keeper {
namespace {

// What the child of vfork cannot allocate for itself, and where it says what went wrong: it shares
// our memory until it has called exec.
struct Child {
  std::vector<char*> argv;
  std::vector<char*> envp;
  std::vector<cpu_set_t> cpus;
  volatile int error = 0;
  const char* volatile step = nullptr;
};

std::vector<cpu_set_t> MaskOf(const std::vector<uint32_t>& cpus) {
  std::vector<cpu_set_t> mask;
  for (const uint32_t cpu : cpus) {
    if (cpu / CPU_SETSIZE >= mask.size()) mask.resize(cpu / CPU_SETSIZE + 1);
    CPU_SET(cpu % CPU_SETSIZE, &mask[cpu / CPU_SETSIZE]);
  }
  return mask;
}

[[noreturn]] void BecomeRank(const Exec& exec, Child& child) {
  // First, because it clears the parent-death signal.
  const bool is_user = GiveUpRealUser();
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (exec.debugged) prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  for (int fd = 0; fd < 3; ++fd) dup2(exec.stdio[fd], fd);
  // dup2 leaves the flag alone if the two are the same.
  if (exec.pmi >= 0) fcntl(dup2(exec.pmi, kPmiFd), F_SETFD, 0);
  setrlimit(RLIMIT_NOFILE, &exec.descriptor_limit);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  if (!is_user) {
    child.step = "give it to its user";
  } else if (!child.cpus.empty() &&
             sched_setaffinity(0, child.cpus.size() * sizeof(cpu_set_t), child.cpus.data()) != 0) {
    child.step = "bind it to its CPUs";
  } else if (!exec.working_directory.empty() && chdir(exec.working_directory.c_str()) != 0) {
    child.step = "enter its working directory";
  } else if (exec.stopped && ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) {
    child.step = "stop it for a debugger";
  } else {
    // execvpe gives a script without #! to the shell, but also a binary of another architecture.
    (exec.is_binary ? execve : execvpe)(exec.program.c_str(), child.argv.data(), child.envp.data());
  }
  child.error = errno;
  _exit(127);
}

}  // namespace

// posix_spawn cannot set the parent-death signal, a limit or the CPUs.
ExecResult Execute(const Exec& exec) {
  Child child{NullTerminated(exec.argv), NullTerminated(exec.environment), MaskOf(exec.cpus)};
  const pid_t pid = vfork();
  if (pid == 0) BecomeRank(exec, child);
  if (pid < 0) return {.error = errno};
  if (child.error != 0) {
    waitpid(pid, nullptr, 0);
    return {.error = child.error, .step = child.step};
  }
  if (exec.stopped) {
    // A traced process stops as its exec returns. It is left stopped, and free for another tracer.
    siginfo_t ignored{};
    waitid(P_PID, pid, &ignored, WSTOPPED | WEXITED | WNOWAIT);
    ptrace(PTRACE_DETACH, pid, nullptr, SIGSTOP);
  }
  return {.pid = pid};
}

}  // namespace muster::keeper
