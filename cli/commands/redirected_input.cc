#include "cli/commands/redirected_input.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "common/base/posix.h"
#include "common/job_model.h"
#include "common/program/report.h"
#include "common/spec/words.h"

namespace muster::cli {
namespace {

constexpr int kIdlePatienceMs = 1000;
constexpr int kQuietWaitMs = 4000;

bool IsStdin(const std::string& path) {
  struct stat own {};
  struct stat other {};
  return fstat(STDIN_FILENO, &own) == 0 && stat(path.c_str(), &other) == 0 &&
         own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

// The directory in /proc of the process that has run this command. A wrapper such as timeout(1),
// whose arguments end with ours, does not count.
std::string CallerDirectory() {
  const std::string own = ReadFile("/proc/self/cmdline").value_or("");
  const std::string arguments = own.substr(own.find('\0') + 1);
  std::string directory = Cat("/proc/", getppid());
  while (ReadFile(directory + "/cmdline").value_or("").ends_with(arguments)) {
    const std::string status = ReadFile(directory + "/status").value_or("");
    const size_t field = status.find("\nPPid:");
    if (field == std::string::npos) break;
    directory = Cat("/proc/", std::atoi(&status[field + 6]));
  }
  return directory;
}

// As ssh and the libraries of scripting languages leave one, whether or not they mean to write.
bool MayStayIdle(const std::string& caller) {
  const Fd descriptors(open((caller + "/fd").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return !descriptors ||
         std::ranges::any_of(ListDirectory(descriptors), [&](const std::string& fd) {
           return IsStdin(Cat(caller, "/fd/", fd));
         });
}

// dash gives a command its here-document by changing its own stdin, and saves the old one from 10.
bool MayBeHereDocument(const std::string& caller) {
  std::error_code ignored;
  const std::string shell = std::filesystem::read_symlink(caller + "/exe", ignored).filename();
  int saved = 10;
  while (fcntl(saved, F_GETFD) >= 0) ++saved;  // Those that we have inherited were taken.
  return (shell == "dash" || shell == "busybox") &&
         std::filesystem::exists(Cat(caller, "/fd/", saved), ignored);
}

int AwaitStdin(int milliseconds) {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  poll(&input, 1, milliseconds);
  return input.revents;
}

// Reads a file without moving its offset, which the caller shares.
absl::StatusOr<std::string> ReadToEnd(int fd, std::optional<off_t> offset = std::nullopt) {
  constexpr size_t kBlockBytes = 64 << 10;
  std::string input;
  std::string block(kBlockBytes, '\0');
  while (input.size() <= kMaxFileBytes) {
    const ssize_t count =
        offset ? pread(fd, block.data(), block.size(), *offset + static_cast<off_t>(input.size()))
               : read(fd, block.data(), block.size());
    // nohup leaves a stdin that is open for writing only.
    if (count == 0 || (count < 0 && errno == EBADF)) return input;
    if (count > 0) {
      input.append(block, 0, count);
    } else if (errno == EAGAIN) {
      AwaitStdin(-1);
    } else {
      return spec::Invalid("cannot read stdin: ", ErrorText(errno));
    }
  }
  return spec::Invalid("the input on stdin is larger than ", kMaxFileBytes >> 20,
                       " MiB, which is all that a submitted job carries; have the job read it from "
                       "a file, or give --stdin none");
}

absl::StatusOr<std::string> PeekAtPipe() {
  std::optional<FdPair> copy = MakePipe();
  if (!copy) return spec::Invalid("cannot read stdin: ", ErrorText(errno));
  tee(STDIN_FILENO, copy->second.get(), kMaxFileBytes, SPLICE_F_NONBLOCK);
  copy->second.Reset();
  return ReadToEnd(copy->first.get());
}

}  // namespace

absl::StatusOr<std::string> ReadRedirectedInput() {
  struct stat input {};
  fstat(STDIN_FILENO, &input);
  if (!S_ISREG(input.st_mode) && !S_ISFIFO(input.st_mode) && !S_ISSOCK(input.st_mode)) return "";
  const std::string caller = CallerDirectory();
  const bool inherited = IsStdin(caller + "/fd/0");
  if (S_ISREG(input.st_mode)) {
    const off_t offset = lseek(STDIN_FILENO, 0, SEEK_CUR);
    return inherited && offset > 0 ? "" : ReadToEnd(STDIN_FILENO, offset);
  }
  if (inherited)
    return (AwaitStdin(0) & POLLHUP) != 0 && MayBeHereDocument(caller) ? PeekAtPipe() : "";
  if (AwaitStdin(kIdlePatienceMs) == 0 && (S_ISSOCK(input.st_mode) || MayStayIdle(caller)))
    return "";
  if (AwaitStdin(kQuietWaitMs) == 0)
    Remark("waiting for the job's input on stdin; --stdin none submits it without");
  return ReadToEnd(STDIN_FILENO);
}

}  // namespace muster::cli
