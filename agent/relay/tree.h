// A tree over the positions 0 to size - 1, which every node works out alike from the same list.
#pragma once

#include <cstddef>
#include <vector>

namespace muster::agent {

class Tree {
 public:
  static constexpr size_t kRoot = 0;

  Tree(size_t size, size_t width) : size_(size), width_(width) {}

  size_t ParentOf(size_t position) const { return (position - 1) / width_; }

  std::vector<size_t> ChildrenOf(size_t position) const {
    std::vector<size_t> children;
    const size_t first = position * width_ + 1;
    for (size_t child = first; child < first + width_ && child < size_; ++child) {
      children.push_back(child);
    }
    return children;
  }

 private:
  size_t size_;
  size_t width_;
};

}  // namespace muster::agent
