#include "controller/output/output_log.h"

#include <algorithm>

namespace muster::controller {

void MemoryLog::Append(Piece piece, const Store::Committed& done) {
  end_ = pieces_.emplace_back(std::move(piece)).end();
  done(absl::OkStatus());
}

OutputLog::Piece MemoryLog::Read(uint64_t offset) const {
  const auto found = std::ranges::upper_bound(pieces_, offset, {}, &Piece::end);
  if (found == pieces_.end()) return {end_};
  constexpr size_t kTrailerBytes = 64;  // The reader appends its position.
  Piece piece{std::max(offset, found->offset)};
  piece.bytes.reserve(found->end() - piece.offset + kTrailerBytes);
  piece.bytes.append(found->bytes, piece.offset - found->offset);
  return piece;
}

void MemoryLog::Release(uint64_t offset) {
  constexpr uint64_t kOnlookerBytes = 1 << 20;
  while (!pieces_.empty() && pieces_.front().end() <= offset &&
         pieces_.front().offset + kOnlookerBytes < end_)
    pieces_.pop_front();
}

}  // namespace muster::controller
