// What is still running when a job's ranks have exited, and how long it is waited for.
//
// A shell pipeline waits for a filter, and for whatever holds its output. So does a job, but not
// for a daemon: a process that has left the session, or that does no work for a while.
#pragma once

#include <sys/types.h>

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "agent/keeper/children.h"
#include "agent/keeper/poller.h"

namespace muster::keeper {

using FileId = std::pair<dev_t, ino_t>;
FileId IdOfFile(const std::string& path);

class Stragglers {
 public:
  // The ranks' ends of the job's streams.
  struct Streams {
    std::set<FileId> input;
    std::set<FileId> output;
    bool output_is_held_up = false;  // By its reader, and so may its writers be.
  };

  // Returns whether to go on waiting. It is due again at `next_look`.
  bool Look(const Streams& streams);
  const Deadline& next_look() const { return next_look_; }

  // Such as "gzip (pid 7)". Empty until the wait has lasted a few seconds.
  std::string DescribeAwaited() const;
  // The same, of all that there is now. Empty if there is none.
  static std::string DescribeAll();

 private:
  struct Work {
    uint64_t cpu_ticks = 0;
    uint64_t written_bytes = 0;
  };

  void NoteWork(const std::vector<Descendant>& all, bool held_up);

  const Clock::time_point began_ = Clock::now();
  // Most are about to exit anyway, and looking costs more than that.
  Deadline next_look_ = began_ + std::chrono::milliseconds(500);
  Clock::time_point worked_at_ = began_;
  Work work_;  // As it was then.
  std::vector<Descendant> awaited_;
};

}  // namespace muster::keeper
