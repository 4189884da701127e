// Real processes for tests. Nothing here waits without a deadline.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "common/base/fd.h"

namespace muster::test {

using Words = std::vector<std::string>;
using Variables = std::map<std::string, std::string>;

// Far longer than anything takes, also under a sanitizer on a busy machine.
inline constexpr std::chrono::seconds kPatience(90);

// Returns whether the condition came to hold.
[[nodiscard]] bool Eventually(const std::function<bool()>& condition);

struct Outcome {
  int status = -1;  // 128+N for signal N; -1 if it had to be killed.
  std::string out;
  std::string err;
};
std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

struct Command {
  Words argv;
  Variables environment;  // On top of this process's.
  std::string directory;
  std::optional<std::string> input = "";  // Nothing keeps stdin open, for Process::Write.
  int stdout_fd = -1;                     // In place of capturing it.
};

// In a process group of its own. It is killed if it is still running when this object goes.
class Process {
 public:
  explicit Process(const Command& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  void Signal(int signal) const;
  void Write(std::string_view text) const;
  void CloseInput() { input_.Reset(); }

  // So far.
  std::string out() const;
  std::string err() const;
  [[nodiscard]] bool AwaitOut(std::string_view text, size_t times = 1) const;
  [[nodiscard]] bool AwaitErr(std::string_view text, size_t times = 1) const;

  Outcome Wait();

 private:
  pid_t pid_ = 0;
  std::optional<int> status_;
  Fd input_;
  Fd out_;
  Fd err_;
};

inline Outcome Execute(const Command& command) { return Process(command).Wait(); }

// A line of /proc/PID/status, without its name; empty if the process has gone.
std::string StatusField(pid_t pid, const std::string& name);

size_t CountOf(std::string_view text, std::string_view part);
Words Lines(const std::string& text);
Words SortedLines(const std::string& text);
Words operator+(Words a, const Words& b);

}  // namespace muster::test
