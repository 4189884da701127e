#include "tests/support/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <sstream>
#include <stdexcept>
#include <thread>

#include "common/base/posix.h"

namespace muster::test {
namespace {

Fd MemoryFile(std::string_view content = "") {
  Fd file(memfd_create("test", MFD_CLOEXEC));
  WriteAll(file.get(), content);
  lseek(file.get(), 0, SEEK_SET);
  // Several processes write to it, and the offset of a memfd is not theirs in turn.
  fcntl(file.get(), F_SETFL, O_APPEND);
  return file;
}

Words EnvironmentWith(Variables variables) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    variables.emplace(text.substr(0, text.find('=')), text.substr(text.find('=') + 1));
  }
  Words entries;
  for (const auto& [name, value] : variables) entries.emplace_back(name).append("=").append(value);
  return entries;
}

}  // namespace

bool Eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  constexpr size_t kShown = 4000;
  return stream << "status " << outcome.status << "\nstdout:\n"
                << outcome.out.substr(0, kShown) << "\nstderr:\n"
                << outcome.err.substr(0, kShown);
}

Process::Process(const Command& command) : out_(MemoryFile()), err_(MemoryFile()) {
  FdPair input = command.input ? FdPair{MemoryFile(*command.input)} : MakePipe().value();
  input_ = std::move(input.second);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input.first.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, command.stdout_fd < 0 ? out_.get() : command.stdout_fd,
                                   STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, err_.get(), STDERR_FILENO);
  if (!command.directory.empty())
    posix_spawn_file_actions_addchdir_np(&files, command.directory.c_str());
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  const Words environment = EnvironmentWith(command.environment);
  const int error =
      posix_spawnp(&pid_, command.argv[0].c_str(), &files, &attributes,
                   NullTerminated(command.argv).data(), NullTerminated(environment).data());
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  if (error != 0)
    throw std::runtime_error("cannot start " + command.argv[0] + ": " + ErrorText(error));
}

Process::~Process() {
  if (status_) return;
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Process::Signal(int signal) const {
  if (!status_) kill(pid_, signal);
}

void Process::Write(std::string_view text) const { WriteAll(input_.get(), text); }

std::string Process::out() const { return ReadFile(PathOfFd(out_.get())).value(); }
std::string Process::err() const { return ReadFile(PathOfFd(err_.get())).value(); }

bool Process::AwaitOut(std::string_view text, size_t times) const {
  return Eventually([&] { return CountOf(out(), text) >= times; });
}

bool Process::AwaitErr(std::string_view text, size_t times) const {
  return Eventually([&] { return CountOf(err(), text) >= times; });
}

Outcome Process::Wait() {
  if (!status_) {
    const Fd handle(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)));
    pollfd exited{.fd = handle.get(), .events = POLLIN};
    const bool in_time = poll(&exited, 1, std::chrono::milliseconds(kPatience).count()) == 1;
    if (!in_time) kill(-pid_, SIGKILL);
    int status = 0;
    waitpid(pid_, &status, 0);
    status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    if (!in_time) status_ = -1;
  }
  return {*status_, out(), err()};
}

std::string StatusField(pid_t pid, const std::string& name) {
  for (const std::string& line :
       Lines(ReadFile("/proc/" + std::to_string(pid) + "/status").value_or(""))) {
    if (line.starts_with(name + ":"))
      return line.substr(line.find_first_not_of(" \t", name.size() + 1));
  }
  return "";
}

size_t CountOf(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1))
    ++count;
  return count;
}

Words Lines(const std::string& text) {
  Words lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

Words SortedLines(const std::string& text) {
  Words lines = Lines(text);
  std::sort(lines.begin(), lines.end());
  return lines;
}

Words operator+(Words a, const Words& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

}  // namespace muster::test
