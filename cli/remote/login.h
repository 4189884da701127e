// One command that has started agents elsewhere: an ssh, an srun or the like.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "common/event_loop.h"
#include "common/job_model.h"
#include "muster/internal/v1/control.pb.h"

namespace muster::cli {

// The command that `config.ssh` makes for its first remote.
std::vector<std::string> SshCommandFor(const wire::RemoteAgentConfig& config);

// For a command that gives its words to a shell.
std::string QuotedForShell(const std::string& word);

// Cuts the guests into at most `width` runs of like size. The first of each starts the others.
std::vector<std::vector<wire::RemoteHost>> CutIntoBranches(std::span<const wire::RemoteHost> guests,
                                                           size_t width);

class Login {
 public:
  struct Options {
    std::vector<std::string> command;
    std::vector<std::string> unset;  // Beginnings of the names of variables that it must not get.
    // For a command that passes no stdin on. Its path becomes the last word.
    bool invites_by_file = false;
    // For one whose death would kill its agents before they have cleaned up. The end of its stdin
    // ends them all the same.
    bool outlives_caller = false;
  };
  // Called once for each remote whose agent is known to be gone, or not to be coming, with the last
  // words that were heard. It must not destroy the login.
  using OnGone = std::function<void(const std::string& host, const std::string& said)>;

  static absl::StatusOr<std::unique_ptr<Login>> Start(EventLoop& loop, Options options,
                                                      const wire::RemoteAgentConfig& config,
                                                      OnGone on_gone);
  // Kills the command.
  ~Login();

  // The line by which an agent tells the login above it of a remote that is gone.
  static std::string NoticeOf(const std::string& host, const std::string& said);

  bool is_over() const { return hosts_.empty(); }
  const std::string& said() const { return said_; }

  // Its agents then end, and with `kill_ranks` also the ranks that would wait for the next.
  void Dismiss(bool kill_ranks = false);
  // Blocks until the command has ended.
  void AwaitEnd(absl::Time deadline);

 private:
  explicit Login(OnGone on_gone) : on_gone_(std::move(on_gone)) {}

  void Read();
  void Hear(const std::string& line);
  void NoteGone(const std::string& host, const std::string& said);

  const OnGone on_gone_;
  std::set<std::string> hosts_;  // Those that are not gone.
  pid_t pid_ = 0;
  Fd lifeline_;
  Fd errors_;
  std::string file_;
  std::string unfinished_;  // Of a line.
  std::string said_;
  Subscription reading_;
};

}  // namespace muster::cli
