// Where a node's ranks gather for a plain fence of their whole job, so that the last to come can
// tell the agent of them all in one message. It is a file in the job's directory that only they
// map.
//
// Nothing rests on it. A rank that has no verdict after a moment speaks for itself, and closes the
// lobby for a while: fences that are slow, or that some ranks enter another way, gain nothing here.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "common/base/local_protocol.h"
#include "common/base/mapping.h"

namespace muster::shim {

// Not safe for threads. Its clock is the number of times that the job's bell has rung.
class Lobby {
 public:
  // Longer than the kernel's tick, since a nearer deadline costs each wait the setting of a timer.
  static constexpr int64_t kPatienceMs = 10;

  // `seat` is this rank's place among the node's `seats` ranks.
  Lobby(std::string job_directory, uint32_t seat, uint32_t seats)
      : job_directory_(std::move(job_directory)), seat_(seat), seats_(seats) {}

  // The rest may be called only once this has been true.
  bool IsOpen(uint32_t rings);
  void Close(uint32_t rings);

  // The last to enter gets all who wait, itself included.
  std::optional<local::Arrivals> Enter(const local::Arrivals::Entrant& self);
  void Leave();

 private:
  struct Head {
    std::atomic<uint32_t> entered;
    std::atomic<uint32_t> opens_at;
  };
  struct Seat {
    std::atomic<uint64_t> tag;  // 0 while it is empty.
    std::atomic<Rank> rank;
    std::atomic<int64_t> unix_microseconds;
  };

  void Map();
  Head& head() const { return *reinterpret_cast<Head*>(mapping_->data()); }
  Seat& seat(uint32_t index) const { return reinterpret_cast<Seat*>(&head() + 1)[index]; }

  const std::string job_directory_;
  const uint32_t seat_;
  const uint32_t seats_;
  std::optional<Mapping> mapping_;  // Set once it has been tried.
};

}  // namespace muster::shim
