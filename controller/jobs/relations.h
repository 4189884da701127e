// What jobs are to each other: who is connected to whom, and who hears of what.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "controller/jobs/lifecycle.h"

namespace muster::controller {

// A job that a rank spawns begins connected to that rank's job. When a job fails, those connected
// to it end with its status, or get an event if they are recoverable. A spawned job that fails
// without taking its root down gives that its status in the end.
class Relations {
 public:
  explicit Relations(Lifecycle& lifecycle);

  // Connects or disconnects each two of `jobs`, and stores that.
  void Set(std::span<LiveJob* const> jobs, bool connected, const Store::Committed& done);

  // Passes an event to those of the user's jobs that it is for.
  void Deliver(const std::string& user, const wire::Event& event);

  // To a recoverable job that goes on without the rank, and to those connected to it.
  void TellOfDeath(LiveJob& job, Rank rank, int exit_status);

 private:
  void OnAccepted(LiveJob& job);
  void OnFailed(LiveJob& job);
  void PassOnFailure(LiveJob& job);
  void Detach(LiveJob& job);
  void OnConcluded(const LiveJob& job, const v1::Job& outcome);
  void OnFinished(const LiveJob& job, const v1::Job& outcome);
  std::vector<LiveJob*> ConnectedTo(const LiveJob& job) const;
  void Tell(LiveJob& job, const wire::Event& event);

  Lifecycle& lifecycle_;
  std::vector<Subscription> subscriptions_;
  std::deque<LiveJob*> failing_;  // The first one's failure is being passed on.
};

}  // namespace muster::controller
