#include "controller/scheduling/queue.h"

#include <algorithm>

#include "common/base/hash.h"
#include "common/text.h"

namespace muster::controller {

Queue::Lane Queue::LaneFor(const QueuedJob& job) {
  const v1::Placement& placement = job.request.placement();
  if (job.urgent()) return kUrgent;
  // Slots that are kept free for such a job might not be the CPUs that it has named.
  if (!placement.cpu_list().empty() || !placement.seats().empty()) return kGeneral;
  if (placement.gpus_per_rank() > 0) return "gpus";
  std::string hosts;
  for (const v1::Host& host : placement.hosts()) hosts += host.name() + ",";
  for (const v1::App& app : job.request.apps()) {
    if (placement.hosts().empty() && app.hosts().empty()) return kGeneral;
    for (const v1::Host& host : app.hosts()) hosts += host.name() + ",";
  }
  return Cat("hosts ", StableHash(hosts));
}

void Queue::Add(QueuedJob job, bool in_turn) {
  const JobId id = job.id;
  ++count_of_user_[job.user];
  entries_[id] = {std::move(job)};
  SetInTurn(id, in_turn);
}

void Queue::SetInTurn(JobId id, bool in_turn) {
  Entry& entry = entries_.at(id);
  const std::optional<Lane> lane = in_turn ? std::optional(LaneFor(entry.job)) : std::nullopt;
  const std::optional<Lane> before = std::exchange(entry.lane, lane);
  if (before == lane) return;
  if (before) {
    std::deque<JobId>& ids = lanes_.at(*before);
    ids.erase(std::ranges::lower_bound(ids, id));
    if (ids.empty()) lanes_.erase(*before);
  }
  if (lane) lanes_[*lane].insert(std::ranges::lower_bound(lanes_[*lane], id), id);
}

void Queue::Remove(JobId id) {
  if (!entries_.contains(id)) return;
  SetInTurn(id, false);
  const std::string user = entries_.extract(id).mapped().job.user;
  if (--count_of_user_.at(user) == 0) count_of_user_.erase(user);
}

std::vector<JobId> Queue::All() const {
  std::vector<JobId> ids;
  ids.reserve(entries_.size());
  for (const auto& [id, entry] : entries_) ids.push_back(id);
  return ids;
}

size_t Queue::CountOfUser(const std::string& user) const {
  return count_of_user_.contains(user) ? count_of_user_.at(user) : 0;
}

size_t Queue::CountAhead(const QueuedJob& job) const {
  size_t ahead = 0;
  for (const auto& [lane, ids] : lanes_) {
    const size_t earlier = std::ranges::lower_bound(ids, job.id) - ids.begin();
    if (lane == kUrgent) ahead += job.urgent() ? earlier : ids.size();
    if (lane != kUrgent && !job.urgent()) ahead += earlier;
  }
  return ahead;
}

}  // namespace muster::controller
