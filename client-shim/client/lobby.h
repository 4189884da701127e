// Where the ranks of a job that has one node pass a plain fence without their agent. It is a file
// in the job's directory that only they map. What they have committed is in the segment already.
//
// A rank that has waited here for a moment sends all of them on to the agent, and closes the lobby
// for a while. So whatever is slow, stuck or has gone is the agent's to see and deal with.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "common/base/bell.h"
#include "common/base/local_protocol.h"
#include "common/base/mapping.h"

namespace muster::shim {

// Safe for threads.
class Lobby {
 public:
  // `report` is called for each fence that this rank is the last to enter.
  Lobby(std::string job_directory, Rank self, uint32_t ranks,
        std::function<void(const local::FencePassed&)> report)
      : job_directory_(std::move(job_directory)),
        self_(self),
        ranks_(ranks),
        report_(std::move(report)) {}

  // Whether the fence has passed. If not, it is for every rank to enter at the agent. The rank must
  // be in no earlier fence. `bell` counts those that the agent has served.
  bool Pass(const segment::Bell& bell);

 private:
  // A futex. Each fence that any rank has entered ends in one more pass or one more break.
  struct Tally {
    uint16_t entered;
    uint8_t passes;
    uint8_t breaks;
  };
  struct Head {
    std::atomic<Tally> tally;
    std::atomic<uint32_t> opens_at;  // In rings of the bell.
  };

  bool IsOpen(const segment::Bell& bell);
  bool Enter(const segment::Bell& bell);
  bool Await(Tally before, const segment::Bell& bell);
  bool Break(Tally current, const segment::Bell& bell);
  local::FencePassed Account() const;

  Head& head() const { return *reinterpret_cast<Head*>(mapping_->data()); }
  // In Unix microseconds; 0 while the rank is not here.
  std::atomic<int64_t>& entered_at(Rank rank) const {
    return reinterpret_cast<std::atomic<int64_t>*>(&head() + 1)[rank];
  }

  const std::string job_directory_;
  const Rank self_;
  const uint32_t ranks_;
  const std::function<void(const local::FencePassed&)> report_;
  std::mutex mutex_;                // Held by the one thread that may be inside.
  std::optional<Mapping> mapping_;  // Set once it has been tried.
};

}  // namespace muster::shim
