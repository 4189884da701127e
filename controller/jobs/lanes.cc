#include "controller/jobs/lanes.h"

#include <algorithm>

#include "common/base/hash.h"
#include "common/text.h"

namespace muster::controller {

Lanes::Lane Lanes::LaneFor(const LiveJob& job) {
  const v1::Placement& placement = job.spec().placement();
  if (job.impatient()) return kImpatient;
  // Slots that are kept free for such a job might not be the CPUs that it has named.
  if (!placement.cpu_list().empty() || !placement.seats().empty()) return kGeneral;
  if (placement.gpus_per_rank() > 0) return "gpus";
  std::string hosts;
  for (const v1::Host& host : placement.hosts()) hosts += host.name() + ",";
  for (const v1::App& app : job.spec().apps()) {
    if (placement.hosts().empty() && app.hosts().empty()) return kGeneral;
    for (const v1::Host& host : app.hosts()) hosts += host.name() + ",";
  }
  return Cat("hosts ", StableHash(hosts));
}

void Lanes::Put(const LiveJob& job, bool in_turn) {
  const auto [place, is_new] = places_.try_emplace(job.id());
  if (is_new) ++count_of_user_[job.job().user()];
  const std::optional<Lane> lane = in_turn ? std::optional(LaneFor(job)) : std::nullopt;
  if (place->second == lane) return;
  Leave(std::exchange(place->second, lane), job.id());
  if (!lane) return;
  std::deque<JobId>& ids = lanes_[*lane];
  ids.insert(std::ranges::lower_bound(ids, job.id()), job.id());
}

void Lanes::Remove(const LiveJob& job) {
  const auto place = places_.extract(job.id());
  if (!place) return;
  Leave(place.mapped(), job.id());
  if (--count_of_user_.at(job.job().user()) == 0) count_of_user_.erase(job.job().user());
}

void Lanes::Leave(const std::optional<Lane>& lane, JobId id) {
  if (!lane) return;
  std::deque<JobId>& ids = lanes_.at(*lane);
  ids.erase(std::ranges::lower_bound(ids, id));
  if (ids.empty()) lanes_.erase(*lane);
}

size_t Lanes::CountOfUser(const std::string& user) const {
  const auto found = count_of_user_.find(user);
  return found == count_of_user_.end() ? 0 : found->second;
}

size_t Lanes::CountAhead(const LiveJob& job) const {
  size_t ahead = 0;
  for (const auto& [lane, ids] : lanes_) {
    const size_t earlier = std::ranges::lower_bound(ids, job.id()) - ids.begin();
    if (lane == kImpatient) ahead += job.impatient() ? earlier : ids.size();
    if (lane != kImpatient && !job.impatient()) ahead += earlier;
  }
  return ahead;
}

std::vector<JobId> Lanes::All() const {
  std::vector<JobId> ids;
  ids.reserve(places_.size());
  for (const auto& [id, lane] : places_) ids.push_back(id);
  return ids;
}

std::vector<JobId> Lanes::In(const Lane& lane) const {
  const auto found = lanes_.find(lane);
  if (found == lanes_.end()) return {};
  return {found->second.begin(), found->second.end()};
}

std::optional<JobId> Lanes::HeadOf(const Lane& lane) const {
  const auto found = lanes_.find(lane);
  return found == lanes_.end() ? std::nullopt : std::optional(found->second.front());
}

std::set<JobId> Lanes::Heads() const {
  std::set<JobId> heads;
  for (const auto& [lane, ids] : lanes_) heads.insert(ids.front());
  return heads;
}

}  // namespace muster::controller
