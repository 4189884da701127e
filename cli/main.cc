#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/descriptors.h"
#include "common/base/posix.h"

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

// Undoes what a caller may have left us that the rest of the program should not have to think of.
void NormaliseProcess() {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  // These become errors of the write that causes them.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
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
  return muster::cli::Dispatch(argc, argv);
}
