// Which finished jobs are kept for each user, and which of them are next to go.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/base/ids.h"

namespace muster::controller {

class History {
 public:
  struct Entry {
    JobId id{};
    uint64_t number = 0;  // In the order of finishing.
    std::string request_key;
  };

  void Add(const std::string& user, Entry entry);
  void Erase(JobId id);

  // Null, or empty, for a job that is not here.
  const Entry* Find(JobId id) const;
  std::string UserOf(JobId id) const;

  // Up to `most` jobs that are beyond one of the bounds: the oldest of the user who has the most.
  std::vector<Entry> Surplus(uint64_t for_each_user, uint64_t in_all, size_t most) const;

 private:
  using Users = std::map<std::string, std::map<uint64_t, Entry>>;

  Users users_;
  std::map<JobId, std::pair<Users::iterator, uint64_t>> places_;
};

}  // namespace muster::controller
