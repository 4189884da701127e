// Ways between any two of the positions 0 to size - 1, laid out in a square: along the sender's
// row, and then along the addressee's column. Each position is the root of its own tree of two
// levels. So none needs more than two rows' worth of links, and none carries more than its share,
// as the root of one tree for all would.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>

namespace muster::agent {

class Grid {
 public:
  explicit Grid(uint32_t size) : size_(size), side_(std::ceil(std::sqrt(size))) {}

  // Where the way turns; nothing if it is straight.
  std::optional<uint32_t> Corner(uint32_t from, uint32_t to) const {
    uint32_t corner = from - from % side_ + to % side_;
    // The last row may be short.
    if (corner >= size_) corner = to - to % side_ + from % side_;
    return corner == from || corner == to ? std::nullopt : std::optional(corner);
  }

 private:
  uint32_t size_;
  uint32_t side_;
};

}  // namespace muster::agent
