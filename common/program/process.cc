#include "common/program/process.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string>
#include <system_error>

#include "common/base/posix.h"
#include "common/base/thread_stacks.h"
#include "common/job_model.h"

namespace muster {
namespace {

// Or the next file that is opened would become stdin, stdout or stderr. Some libraries open one
// before main.
void OpenStandardStreams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (syscall(SYS_fcntl, fd, F_GETFD) < 0) syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR);
  }
}
[[gnu::section(".preinit_array"),
  gnu::used]] void (*const kBeforeLibraries)() = OpenStandardStreams;

// The standard library throws when a limit denies it memory or a thread. That is no crash.
[[noreturn]] void ExplainTermination() {
  const auto leave = [](std::string_view line) {
    WriteAll(STDERR_FILENO, line);
    _exit(kExitInternal);
  };
  try {
    if (const std::exception_ptr thrown = std::current_exception()) std::rethrow_exception(thrown);
  } catch (const std::bad_alloc&) {
    leave("muster: out of memory; see ulimit -v\n");
  } catch (const std::exception& thrown) {
    const auto* failed = dynamic_cast<const std::system_error*>(&thrown);
    if (failed != nullptr && failed->code() == std::errc::resource_unavailable_try_again)
      leave("muster: cannot start a thread; see ulimit -u and ulimit -v\n");
    WriteAll(STDERR_FILENO, std::string("muster: ") + thrown.what() + "\n");
  }
  std::abort();
}

}  // namespace

void NormaliseProcess() {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  // These become errors of the write that causes them.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  KeepThreadsSmall();
  KeepFreedMemory();
  std::set_terminate(ExplainTermination);
}

void Exit(int status) {
  std::fflush(nullptr);
#ifdef __SANITIZE_ADDRESS__
  __lsan_do_leak_check();
#endif
  _exit(status);
}

}  // namespace muster
