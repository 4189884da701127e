// Jobs from their placement to their end: launching them, hearing from their nodes, ending them.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "common/observers.h"
#include "common/scheduler.h"
#include "controller/jobs/archive.h"
#include "controller/jobs/live_job.h"
#include "controller/nodes/node_table.h"

namespace muster::controller {

// A callback to be called `count` times, which then calls `done` with the first failure.
Store::Committed AfterAll(size_t count, Store::Committed done);

// A job that a tool has spawned finishes after all those that its ranks have, and theirs.
//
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

  // Takes a job off its nodes after `launch_failed`.
  void Unplace(LiveJob& job);

  // The first result stands. A later call only sends its signal.
  void End(LiveJob& job, const v1::JobResult& result, int signal = SIGTERM);
  // Ends a job that a tool spawned, and all that its ranks have, whichever of them are live.
  void EndLine(JobId root, const v1::JobResult& result, int signal);
  // The job goes on, and finishes with the first such failure unless it is ended.
  void FailLater(LiveJob& job, const v1::JobResult& failure);
  // Sends an order to each of a job's nodes.
  void Broadcast(const LiveJob& job, const wire::SessionResponse& order);
  // Stores a change to the job's record, unless its end is being stored anyway.
  void Save(const LiveJob& job, Store::Committed done);

  // The same, but it tries until that works. `then` does not run if the job finishes first, as it
  // does if its record has become too large.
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
  // The job, if it is live, and then the live jobs of which it is the root.
  std::vector<LiveJob*> LineOf(JobId root) const;
  const OpenMpiIdSet& open_mpi_ids() const { return open_mpi_ids_; }

  Observers<LiveJob&> accepted;
  Observers<const LiveJob&> launched;
  Observers<const LiveJob&> running;  // All its ranks have started.
  // A job has its result, and it is a failure.
  Observers<LiveJob&> failed;
  Observers<LiveJob&, const v1::JobResult&> rank_lost;  // Of a recoverable job.
  Observers<const LiveJob&> ranks_exited;
  Observers<const LiveJob&> warned;
  // Each report of a node that still counts, before its share moves to the report's phase.
  Observers<LiveJob&, const std::string& /*node*/, const wire::JobReport&> reported;
  // A report of no live job, which the node is then told to release.
  Observers<const std::string& /*node*/, const wire::JobReport&> reported_unknown;
  // That node's share has an obstacle.
  Observers<const LiveJob&, const std::string& /*node*/> obstructed;
  // Nothing is left on the nodes of a job with a setback. Unless it is ending, it waits for End or
  // Unplace, which must come from a later task.
  Observers<const LiveJob&> launch_failed;
  // See LiveJob::lingering.
  Observers<LiveJob&> lingers;
  // Its outcome is about to be stored.
  Observers<const LiveJob&, const v1::Job&> concluded;
  // It is no longer among the live jobs.
  Observers<const LiveJob&, const v1::Job&> finished;
  // Slots have come free, or a job has left the queue.
  Observers<> room_made;

 private:
  void Launch(LiveJob& job);
  void TakeSlots(const LiveJob& job);
  void ArmTimeout(LiveJob& job);
  void NoteFailure(LiveJob& job, const std::string& node, const wire::JobReport& report);
  void NoteExits(LiveJob& job, const std::string& node, const wire::JobReport& report);
  void ReturnSlots(LiveJob& job, const std::string& node, uint32_t ranks);
  void FreeSeat(const LiveJob& job, const std::string& node, Rank rank);

  void FinishIfDone(LiveJob& job);
  void Finish(LiveJob& job);
  std::unique_ptr<LiveJob> Extract(JobId id);
  void ReleaseEverywhere(const LiveJob& job);
  void StoreFinished(JobId id, uint64_t number, const v1::Job& outcome);

  Scheduler& scheduler_;
  Archive& archive_;
  NodeTable& nodes_;
  Hooks hooks_;

  std::map<JobId, std::unique_ptr<LiveJob>> jobs_;
  std::map<JobId, std::set<JobId>> spawned_;  // The live jobs, by their root. No set is empty.
  OpenMpiIdSet open_mpi_ids_;
};

}  // namespace muster::controller
