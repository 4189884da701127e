// A job's gateway to the system's OpenPMIx, as its shepherd sees it.
#pragma once

#include "agent/keeper/environment.h"
#include "agent/keeper/poller.h"

namespace muster::keeper {

class GatewayProcess {
 public:
  // `listener` may be null. Returns the reason if it fails.
  std::optional<std::string> Start(const std::string& program, const Environment& environment,
                                   const Fd& segment, const Fd* listener);
  void Watch(Poller& poller);

  pid_t pid() const { return pid_; }  // 0 unless it is running.
  bool starting() const { return pid_ != 0 && (answers_ || answer_.empty()); }
  bool overdue() const { return starting() && HasPassed(deadline_); }
  // What ranks need to find it, once it has started.
  std::vector<EnvironmentEdit> Variables() const;

  // Returns the words for its death.
  std::string NoteExit(int wait_status);
  void Stop();

 private:
  static void Drain(Fd& pipe, std::string& text);

  pid_t pid_ = 0;
  Deadline deadline_;
  Fd answers_;
  Fd errors_;
  std::string answer_;
  std::string said_;
};

}  // namespace muster::keeper
