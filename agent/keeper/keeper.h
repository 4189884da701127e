// The process that outlives its agent. It gives each job a shepherd, joins a returning agent to
// the shepherds again, and ends them all if no agent returns.
#pragma once

#include <chrono>
#include <csignal>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/keeper/job_files.h"
#include "agent/keeper/launcher.h"
#include "agent/keeper/poller.h"
#include "common/base/posix.h"

namespace muster::keeper {

class Keeper {
 public:
  struct Options {
    Site site;
    Fd agent;     // The first agent's connection, if that agent started this keeper.
    Fd listener;  // Where later agents connect. Without it, jobs end with the first agent.
    std::chrono::milliseconds grace{0};  // How long jobs wait for an agent.
    std::string heirloom;  // The file in which Hello::instance passes to the next keeper.
    // As a container's first process it waits for agents without end, and SIGTERM lets jobs finish.
    bool stays = false;
    std::optional<uid_t> agents_user;  // Who may be its agent, besides its own user and root.
    std::vector<Fd> probed;            // Listeners whose connections are closed at once.
  };

  explicit Keeper(Options options);

  // Returns after SIGTERM or, unless it stays, when there is no job and no agent. Nothing is left
  // of any job then.
  void Run();

 private:
  struct Job {
    std::optional<FrameSocket> control;  // Closing it tells the shepherd to end the job.
    JobFiles files;
  };

  struct Spare {
    std::optional<FrameSocket> control;  // Empty once it has been told to exit.
    Clock::time_point dismiss_at;
  };

  void Wait();
  void TakeSpares();
  void DismissSpares();
  void AssignShepherd(Fd link);
  Fd Accept(const Fd& listener);
  void AcceptAgent();
  void Greet(Fd agent);
  void OnAgentFrame(Frame& frame);
  void ForkShepherd(const std::string& files_name, Fd link);
  void OnSignals();
  void Reap();
  void Leave();
  void EndJobs();
  void Stop();

  Options options_;
  std::string instance_;
  SignalQueue signals_{SIGCHLD, SIGTERM};
  std::optional<FrameSocket> agent_;
  std::map<pid_t, Job> jobs_;
  std::map<pid_t, Spare> spares_;
  FdPair spare_notices_;
  std::map<std::string, std::pair<Hold, Fd>> segments_;
  Deadline give_up_at_;
  Deadline accept_again_at_;
  bool leaving_ = false;
  bool stopping_ = false;
};

}  // namespace muster::keeper
