// How ranks that block in a fence hear that it is over: not by a reply each, which would wake the
// rank's connection thread and then the caller, but from the segment, with one wake-up for all.
//
// The agent stores a verdict in each rank's entry, and then rings. A failure has a reply as well,
// with its reason.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <ctime>
#include <optional>

#include "common/base/segment.h"

namespace muster::segment {

constexpr uint64_t VerdictOn(uint64_t tag, bool passed) { return 2 * tag + (passed ? 1 : 0); }

// Ranks that are in other fences mostly sleep on.
constexpr uint32_t ToneOf(Rank rank) { return 1U << rank % 32; }

inline void Ring(Header& header, uint32_t tones) {
  ++header.bell;
  syscall(SYS_futex, &header.bell, FUTEX_WAKE_BITSET, INT_MAX, nullptr, nullptr, tones);
}

// One rank's view of the bell. It has a mapping of its own, since a reader's may move.
class Bell {
 public:
  // `fd` is a segment of this version.
  Bell(int fd, Rank rank)
      : mapping_(fd, sizeof(Header) + (rank + size_t{1}) * sizeof(RankEntry), PROT_READ),
        rank_(rank) {}

  explicit operator bool() const { return static_cast<bool>(mapping_); }

  uint32_t rings() const { return reinterpret_cast<const Header*>(mapping_.data())->bell; }

  // Whether the fence with that tag has passed. Nothing if there is no verdict within a second.
  std::optional<bool> Await(uint64_t tag) const {
    const auto* header = reinterpret_cast<const Header*>(mapping_.data());
    const RankEntry& entry = reinterpret_cast<const RankEntry*>(header + 1)[rank_];
    timespec deadline{};
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    ++deadline.tv_sec;
    while (true) {
      const uint32_t rings = header->bell;
      if (const uint64_t verdict = entry.verdict; verdict / 2 == tag) return verdict % 2 == 1;
      if (syscall(SYS_futex, &header->bell, FUTEX_WAIT_BITSET, rings, &deadline, nullptr,
                  ToneOf(rank_)) != 0 &&
          errno != EAGAIN) {
        return std::nullopt;
      }
    }
  }

 private:
  Mapping mapping_;
  Rank rank_;
};

}  // namespace muster::segment
