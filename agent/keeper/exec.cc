#include "agent/keeper/exec.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>

#include "agent/keeper/account.h"
#include "common/base/posix.h"

namespace muster::keeper {

// What a child cannot allocate for itself, and where it says what went wrong: it shares our memory
// until it has called exec.
struct Child {
  std::vector<char*> argv;
  std::vector<char*> envp;
  std::vector<cpu_set_t> cpus;
  volatile int error = 0;
  const char* volatile step = nullptr;
};

namespace {

std::vector<cpu_set_t> MaskOf(const std::vector<uint32_t>& cpus) {
  std::vector<cpu_set_t> mask;
  for (const uint32_t cpu : cpus) {
    if (cpu / CPU_SETSIZE >= mask.size()) mask.resize(cpu / CPU_SETSIZE + 1);
    CPU_SET(cpu % CPU_SETSIZE, &mask[cpu / CPU_SETSIZE]);
  }
  return mask;
}

Child ChildFor(const Exec& exec) {
  return {NullTerminated(exec.argv), NullTerminated(exec.environment), MaskOf(exec.cpus)};
}

// Returns only if it fails.
void BecomeRank(const Exec& exec, Child& child) {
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
}

}  // namespace

// posix_spawn cannot set the parent-death signal, a limit or the CPUs.
ExecResult Execute(const Exec& exec) {
  Child child = ChildFor(exec);
  const pid_t pid = vfork();
  if (pid == 0) {
    BecomeRank(exec, child);
    _exit(127);
  }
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

struct ExecAttempt::State {
  // The stack is left as it is, since few of its pages are ever touched.
  explicit State(Exec given) : exec(std::move(given)), child(ChildFor(exec)) {}

  Exec exec;
  Child child;
  pid_t pid = -1;
  std::atomic<bool> failed = false;
  Fd shares_memory;  // A pipe whose other end the child has, until its exec or exit.
  alignas(16) std::array<char, 64 << 10> stack;
};

ExecAttempt::ExecAttempt(Exec exec) : state_(std::make_unique<State>(std::move(exec))) {
  state_->exec.is_binary = true;  // Or errno would decide whether a shell gets the program.
#ifndef __SANITIZE_THREAD__       // Its own state would be shared too.
  std::optional<FdPair> pipe = MakePipe();
  // Above those that the child replaces.
  const Fd childs_end(pipe ? fcntl(pipe->second.get(), F_DUPFD_CLOEXEC, kPmiFd + 1) : -1);
  if (!childs_end) return;
  state_->shares_memory = std::move(pipe->first);
  const auto run = [](void* own) {
    auto& state = *static_cast<State*>(own);
    BecomeRank(state.exec, state.child);
    state.failed = true;
    return 127;
  };
  state_->pid = clone(run, state_->stack.end(), CLONE_VM | SIGCHLD, state_.get());
#endif
}

ExecAttempt::~ExecAttempt() { Await(); }

std::optional<pid_t> ExecAttempt::Await() {
  State& state = *state_;
  if (state.pid < 0) return std::nullopt;
  char none = 0;
  while (read(state.shares_memory.get(), &none, 1) != 0) {
  }
  state.shares_memory.Reset();
  const pid_t pid = std::exchange(state.pid, -1);
  if (!state.failed) return pid;
  waitpid(pid, nullptr, 0);
  return std::nullopt;
}

}  // namespace muster::keeper
