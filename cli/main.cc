#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <exception>
#include <string>
#include <system_error>
#include <vector>

#include "cli/commands.h"
#include "cli/descriptors.h"
#include "common/base/posix.h"
#include "common/base/thread_stacks.h"
#include "common/job_model.h"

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
    muster::WriteAll(STDERR_FILENO, line);
    _exit(muster::kExitInternal);
  };
  try {
    if (const std::exception_ptr thrown = std::current_exception()) std::rethrow_exception(thrown);
  } catch (const std::bad_alloc&) {
    leave("muster: out of memory; see ulimit -v\n");
  } catch (const std::exception& thrown) {
    const auto* failed = dynamic_cast<const std::system_error*>(&thrown);
    if (failed != nullptr && failed->code() == std::errc::resource_unavailable_try_again)
      leave("muster: cannot start a thread; see ulimit -u and ulimit -v\n");
    muster::WriteAll(STDERR_FILENO, std::string("muster: ") + thrown.what() + "\n");
  }
  std::abort();
}

// Undoes what a caller may have left us that the rest of the program should not have to think of.
void NormaliseProcess() {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  // These become errors of the write that causes them.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  muster::KeepThreadsSmall();
  std::set_terminate(ExplainTermination);
}

// The libraries' destructors would only take time. LeakSanitizer looks after them.
[[noreturn]] void Leave(int status) {
#ifdef __SANITIZE_ADDRESS__
  std::exit(status);
#else
  _exit(status);
#endif
}

}  // namespace

int main(int argc, char** argv) {
  NormaliseProcess();
  muster::KeepFreedMemory();
  const std::vector<std::string> words(argv, argv + argc);
  const std::string name = words.empty() ? "" : words[0].substr(words[0].rfind('/') + 1);
  if (name.starts_with("mpirun") || name.starts_with("mpiexec"))
    Leave(muster::cli::Run(name, std::span(words).subspan(1)));
  const std::string command = argc > 1 ? words[1] : "";
  if (command == "run") Leave(muster::cli::Run("muster run", std::span(words).subspan(2)));
  if (command == "submit") return muster::cli::Submit(std::span(words).subspan(2));
  muster::cli::RegisterDescriptors();
  if (command == "doctor") return muster::cli::Doctor(std::span(words).subspan(2));
  return muster::cli::Dispatch(argc, argv);
}
