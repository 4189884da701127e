// Jobs from their placement to their end: launching them, hearing from their nodes, ending them.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "common/observers.h"
#include "common/scheduler.h"
#include "controller/jobs/archive.h"
#include "controller/jobs/live_job.h"
#include "controller/nodes/node_table.h"

namespace muster::controller {

// A job is destroyed only from a task of its own, never inside a call made here.
class Lifecycle {
 public:
  Lifecycle(Scheduler& scheduler, Archive& archive, NodeTable& nodes)
      : scheduler_(scheduler), archive_(archive), nodes_(nodes) {}

  struct Hooks {
    // A job has run out of time, and ends when the function that is passed is called.
    std::function<void(const LiveJob&, std::function<void()>)> before_timeout;
    // What to store beside a finished job.
    std::function<std::string(const LiveJob&)> evidence_of;
  };
  void set_hooks(Hooks hooks) { hooks_ = std::move(hooks); }

  // Takes in a job that is new, or was live when the controller last stopped.
  LiveJob& Add(wire::LiveJobRecord record);
  // Notes that it is in the store.
  void Accept(LiveJob& job);
  // Forgets one that could not be stored.
  void Discard(LiveJob& job);

  // Takes slots for a queued job, stores that, and launches it. `stored` may be null.
  void Start(LiveJob& job, Laid laid, Store::Committed stored = nullptr);

  // The first result stands. A later call only sends its signal.
  void End(LiveJob& job, const v1::JobResult& result, int signal = SIGTERM);
  // Ends a job that a tool spawned, and all that its ranks have, whichever of them are live.
  void EndLine(JobId root, const v1::JobResult& result, int signal);
  // Sends an order to each of a job's nodes.
  void Broadcast(const LiveJob& job, const wire::SessionResponse& order);
  // Stores a change to the job's record, unless its end is being stored anyway.
  void Save(const LiveJob& job, Store::Committed done);

  // The same, but it tries until that works. `then` does not run if the job finishes first.
  void Insist(const LiveJob& job, std::function<void(LiveJob&)> then);

  // These two are a node's share of launching a job, and of letting go of it.
  void SendLaunch(const LiveJob& job, const std::string& node, wire::SessionResponse& order);
  void Release(const std::string& node, const std::string& nspace);

  void Advance(LiveJob& job, const std::string& node, Phase phase);
  void OnReport(const std::string& node, const wire::JobReport& report);
  wire::JobDescription Describe(const std::string& node, const std::string& nspace);

  // Null if it is not live.
  LiveJob* Find(JobId id) const;
  LiveJob* Find(const std::string& nspace) const;
  const std::map<JobId, std::unique_ptr<LiveJob>>& all() const { return jobs_; }

  Observers<LiveJob&> accepted;
  Observers<const LiveJob&> launched;
  Observers<const LiveJob&> running;  // All its ranks have started.
  // A job has its result, and it is a failure.
  Observers<LiveJob&> failed;
  Observers<LiveJob&, const v1::JobResult&> rank_lost;  // Of a recoverable job.
  Observers<const LiveJob&> ranks_exited;
  Observers<const LiveJob&> warned;
  // It is no longer among the live jobs.
  Observers<const LiveJob&, const v1::Job&> finished;
  // Slots have come free, or a job has left the queue.
  Observers<> room_made;

 private:
  void Launch(LiveJob& job);
  void TakeSlots(const LiveJob& job);
  void ArmTimeout(LiveJob& job);
  void NoteExits(LiveJob& job, const std::string& node, const wire::JobReport& report);
  void ReturnSlots(LiveJob& job, const std::string& node, uint32_t ranks);
  void FreeSeat(const LiveJob& job, const std::string& node, Rank rank);

  void Finish(LiveJob& job);
  void StoreFinished(JobId id, uint64_t number, const v1::Job& outcome);

  Scheduler& scheduler_;
  Archive& archive_;
  NodeTable& nodes_;
  Hooks hooks_;

  std::map<JobId, std::unique_ptr<LiveJob>> jobs_;
};

}  // namespace muster::controller
