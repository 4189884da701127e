// The gateway's sessions with the agent: one for each rank between its init and its finalize.
#pragma once

#include <map>
#include <mutex>

#include "client-shim/client/session.h"

namespace muster::gateway {

// Safe for threads.
class Ranks {
 public:
  using Handle = std::shared_ptr<shim::Session>;

  void Set(Rank rank, Handle session) {
    const std::lock_guard lock(mutex_);
    // A session cannot be destroyed on its own thread, where its last request may end.
    if (auto old = sessions_.extract(rank)) retired_[rank] = std::move(old.mapped());
    if (session) sessions_[rank] = std::move(session);
  }

  // Null if the rank has none. kAnyRank is for a request that OpenPMIx makes in no rank's name.
  Handle Find(Rank rank) {
    const std::lock_guard lock(mutex_);
    const auto found = rank == kAnyRank ? sessions_.begin() : sessions_.find(rank);
    return found == sessions_.end() ? nullptr : found->second;
  }

 private:
  std::mutex mutex_;
  std::map<Rank, Handle> sessions_;
  std::map<Rank, Handle> retired_;
};

}  // namespace muster::gateway
