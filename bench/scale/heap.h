// Counts what each simulated process has allocated, by standing in for operator new.
#pragma once

#include <cstddef>
#include <utility>

namespace muster::scale {

struct Heap {
  size_t bytes = 0;
  size_t peak_bytes = 0;
};

// While it lives, allocations are those of `heap`, which must outlive them; or of nobody.
class AllocatingFor {
 public:
  explicit AllocatingFor(Heap* heap) : outer_(std::exchange(current, heap)) {}
  ~AllocatingFor() { current = outer_; }

  static inline Heap* current = nullptr;

 private:
  Heap* outer_;
};

}  // namespace muster::scale
