// The queued jobs, in a lane for each thing that they may be waiting for. Within a lane they start
// in the order of their ids, which is that of their arrival.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "controller/jobs/live_job.h"

namespace muster::controller {

// Jobs that need GPUs share a lane, and so do those that are confined to the same hosts.
class Lanes {
 public:
  using Lane = std::string;
  // For jobs that could use any slot that comes free.
  static constexpr const char* kGeneral = "";
  // For impatient jobs, which go ahead of all others.
  static constexpr const char* kImpatient = "!";

  static Lane LaneFor(const LiveJob& job);

  // Adds or moves a job. One that does not wait `in_turn` is in no lane, and holds up nobody.
  void Put(const LiveJob& job, bool in_turn);
  // It need not be there.
  void Remove(const LiveJob& job);

  bool Has(JobId id) const { return places_.contains(id); }
  bool empty() const { return lanes_.empty(); }  // Of jobs that wait in turn.
  size_t CountOfUser(const std::string& user) const;
  // The jobs that wait in turn and have come before it.
  size_t CountAhead(const LiveJob& job) const;

  std::vector<JobId> All() const;
  std::vector<JobId> In(const Lane& lane) const;
  std::optional<JobId> HeadOf(const Lane& lane) const;
  std::set<JobId> Heads() const;

 private:
  void Leave(const std::optional<Lane>& lane, JobId id);

  std::map<JobId, std::optional<Lane>> places_;
  std::map<Lane, std::deque<JobId>> lanes_;  // Each is sorted, and none is empty.
  std::map<std::string, size_t> count_of_user_;
};

}  // namespace muster::controller
