// Ctrl-Z and `fg`, for a command that has something to do before it stops.
//
// SIGTSTP stays blocked and pending until the process is ready to stop. A SIGCONT that comes
// meanwhile makes the kernel discard it, so no order of events leaves the process stopped after
// one.
#pragma once

#include <functional>

#include "common/event_loop.h"

namespace muster::cli {

class JobControl {
 public:
  // Before the process has a second thread.
  static void BlockSignals();

  JobControl(EventLoop& loop, std::function<void()> on_stop, std::function<void()> on_continue);

  // After `on_stop`: stops the process, unless it has been told to continue since.
  static void Stop();

 private:
  void AwaitStop();

  EventLoop& loop_;
  const std::function<void()> on_stop_;
  const Fd stops_;  // Never read.
  const Fd continues_;
  Subscription stop_watch_;
  Subscription continue_watch_;
};

}  // namespace muster::cli
