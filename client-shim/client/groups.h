// The groups that this process is a member of.
#pragma once

#include <pmix_common.h>

#include <algorithm>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "client-shim/values/memory.h"
#include "common/base/hash.h"

namespace muster::shim {

// Safe for threads.
class Groups {
 public:
  // How many times a group of this key has been begun before, which all its members agree on.
  uint64_t CountConstruct(uint64_t key) {
    const std::lock_guard lock(mutex_);
    const auto at =
        std::lower_bound(constructs_.begin(), constructs_.end(), std::pair(key, uint64_t{0}));
    return at != constructs_.end() && at->first == key ? ++at->second
                                                       : constructs_.insert(at, {key, 0})->second;
  }

  // Under which the members of one construct post a key.
  static std::string KeyOf(uint64_t construct, std::string_view key) {
    return "muster.group." + std::to_string(construct) + "." + std::to_string(StableHash(key));
  }

  // The same by the group's context id. Open MPI asks long after it has destructed the group.
  std::string KeyWithin(uint64_t context, std::string_view key) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::lower_bound(contexts_, std::pair(context, uint64_t{0}));
    return found != contexts_.end() && found->first == context ? KeyOf(found->second, key)
                                                               : std::string(key);
  }

  void Add(std::string name, std::vector<pmix_proc_t> members, uint64_t context,
           uint64_t construct) {
    const std::lock_guard lock(mutex_);
    contexts_.emplace(std::ranges::lower_bound(contexts_, std::pair(context, construct)), context,
                      construct);
    groups_.push_back({std::move(name), std::move(members)});
  }

  // Returns its members; none if there is no such group.
  std::vector<pmix_proc_t> Remove(std::string_view name) {
    const std::lock_guard lock(mutex_);
    const auto found = Find(name);
    if (found == groups_.end()) return {};
    std::vector<pmix_proc_t> members = std::move(found->members);
    groups_.erase(found);
    return members;
  }

  // A group's name may stand where a namespace does, with a wildcard or an index among its members.
  std::vector<pmix_proc_t> Expand(std::span<const pmix_proc_t> procs) {
    const std::lock_guard lock(mutex_);
    std::vector<pmix_proc_t> expanded;
    for (const pmix_proc_t& proc : procs) {
      const auto group = Find(NspaceView(proc.nspace));
      if (group != groups_.end() && proc.rank == PMIX_RANK_WILDCARD) {
        expanded.insert(expanded.end(), group->members.begin(), group->members.end());
      } else {
        const bool is_index = group != groups_.end() && proc.rank < group->members.size();
        expanded.push_back(is_index ? group->members[proc.rank] : proc);
      }
    }
    return expanded;
  }

 private:
  struct Group {
    std::string name;
    std::vector<pmix_proc_t> members;
  };

  std::vector<Group>::iterator Find(std::string_view name) {
    return std::ranges::find(groups_, name, &Group::name);
  }

  std::mutex mutex_;
  std::vector<Group> groups_;
  std::vector<std::pair<uint64_t, uint64_t>> constructs_;  // By key.
  std::vector<std::pair<uint64_t, uint64_t>> contexts_;    // The construct of each context id.
};

}  // namespace muster::shim
