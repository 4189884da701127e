#include "controller/jobs/history.h"

#include <algorithm>

namespace muster::controller {

void History::Add(const std::string& user, Entry entry) {
  Erase(entry.id);
  const auto own = users_.try_emplace(user).first;
  const uint64_t number = entry.number;
  places_[entry.id] = {own, number};
  own->second[number] = std::move(entry);
}

void History::Erase(JobId id) {
  if (const auto place = places_.extract(id))
    place.mapped().first->second.erase(place.mapped().second);
}

const History::Entry* History::Find(JobId id) const {
  const auto place = places_.find(id);
  return place == places_.end() ? nullptr : &place->second.first->second.at(place->second.second);
}

std::string History::UserOf(JobId id) const {
  const auto place = places_.find(id);
  return place == places_.end() ? "" : place->second.first->first;
}

std::vector<History::Entry> History::Surplus(uint64_t for_each_user, uint64_t in_all,
                                             size_t most) const {
  std::vector<Entry> surplus;
  if (users_.empty()) return surplus;
  const auto& jobs = std::ranges::max_element(users_, {}, [](const auto& user) {
                       return user.second.size();
                     })->second;
  for (const auto& [number, entry] : jobs) {
    // For the sake of the total only one goes, since another user may then have the most.
    const bool beyond = jobs.size() - surplus.size() > for_each_user ||
                        (surplus.empty() && places_.size() > in_all);
    if (!beyond || surplus.size() == most) break;
    surplus.push_back(entry);
  }
  return surplus;
}

}  // namespace muster::controller
