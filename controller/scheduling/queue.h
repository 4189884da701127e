// The queued jobs, in a lane for each thing that they may be waiting for. Within a lane they start
// in the order of their ids, which is that of their arrival. It is plain data.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/job_model.h"
#include "muster/internal/v1/records.pb.h"

namespace muster::controller {

// All that the policy knows of a job.
struct QueuedJob {
  // Its caller is a rank, which may hold the very slots that it waits for.
  bool urgent() const { return parent != JobId{} || nested; }

  JobId id{};
  std::string user;
  wire::PlacementRequest request;
  JobId parent{};
  std::string first_node;  // Where its parent's ranks stop.
  bool nested = false;     // See v1::JobSpec.
  bool stored = false;     // It cannot start before.
  bool patient = false;    // It waits even for nodes that are not there, until a deadline.
};

// Jobs that need GPUs share a lane, and so do those that are confined to the same hosts.
class Queue {
 public:
  using Lane = std::string;
  // For jobs that could use any slot that comes free.
  static constexpr const char* kGeneral = "";
  // For urgent jobs, which go ahead of all others.
  static constexpr const char* kUrgent = "!";

  static constexpr size_t kMaxQueuedJobsOfUser = 10'000;

  static Lane LaneFor(const QueuedJob& job);

  void Add(QueuedJob job, bool in_turn);
  // One that does not wait `in_turn` is in no lane, and holds up nobody.
  void SetInTurn(JobId id, bool in_turn);
  // It need not be there.
  void Remove(JobId id);

  // Null if it is not there.
  QueuedJob* Find(JobId id) { return entries_.contains(id) ? &entries_.at(id).job : nullptr; }
  const QueuedJob& at(JobId id) const { return entries_.at(id).job; }
  bool contains(JobId id) const { return entries_.contains(id); }
  std::vector<JobId> All() const;
  // Each is sorted, and none is empty.
  const std::map<Lane, std::deque<JobId>>& lanes() const { return lanes_; }

  size_t CountOfUser(const std::string& user) const;
  // The jobs that wait in turn and have come before it.
  size_t CountAhead(const QueuedJob& job) const;

 private:
  struct Entry {
    QueuedJob job;
    std::optional<Lane> lane;
  };

  std::map<JobId, Entry> entries_;
  std::map<Lane, std::deque<JobId>> lanes_;
  std::map<std::string, size_t> count_of_user_;
};

}  // namespace muster::controller
