#include "bench/scale/heap.h"

#include <algorithm>
#include <cstdlib>

namespace {

// In front of each block.
struct alignas(std::max_align_t) Label {
  muster::scale::Heap* heap;
  size_t bytes;
};

}  // namespace

void* operator new(size_t bytes) {
  auto* label = static_cast<Label*>(std::malloc(sizeof(Label) + bytes));
  if (label == nullptr) std::abort();
  *label = {muster::scale::AllocatingFor::current, bytes};
  if (label->heap != nullptr) {
    label->heap->bytes += bytes;
    label->heap->peak_bytes = std::max(label->heap->peak_bytes, label->heap->bytes);
  }
  return label + 1;
}

void operator delete(void* memory) noexcept {
  if (memory == nullptr) return;
  Label* label = static_cast<Label*>(memory) - 1;
  if (label->heap != nullptr) label->heap->bytes -= label->bytes;
  std::free(label);
}

void operator delete(void* memory, size_t /*bytes*/) noexcept { operator delete(memory); }
