// Sets of ranks, kept as ranges so that a million ranks in a row cost eight bytes.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "common/base/ids.h"

namespace muster {

// The ranks from `begin` up to, and without, `end`.
struct RankRange {
  Rank begin = 0;
  Rank end = 0;

  bool operator==(const RankRange&) const = default;
  static auto Fields(auto& m) { return std::tie(m.begin, m.end); }
};

// Stands for all ranks of a job whose size the sender need not know.
inline constexpr RankRange kAllRanks{0, UINT32_MAX};

// Equal sets have equal ranges, in whatever order they were added.
class RankSet {
 public:
  void Add(RankRange range);
  void Add(Rank rank) { Add(RankRange{rank, rank + 1}); }

  void Add(const RankSet& other) {
    for (const RankRange& range : other.ranges_) Add(range);
  }
  bool Contains(Rank rank) const { return Contains(RankRange{rank, rank + 1}); }
  // All of a range that is not empty.
  bool Contains(RankRange range) const;
  bool empty() const { return ranges_.empty(); }
  uint64_t size() const;

  // In order; none is empty and no two touch.
  const std::vector<RankRange>& ranges() const { return ranges_; }

  // Such as "0-1,3".
  std::string ToString() const;

  void ForEach(auto&& visit) const {
    for (const RankRange& range : ranges_) {
      for (Rank rank = range.begin; rank < range.end; ++rank) visit(rank);
    }
  }

  bool operator==(const RankSet&) const = default;

 private:
  std::vector<RankRange> ranges_;
};

}  // namespace muster
