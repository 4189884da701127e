// The agent's side of a job's segment. common/base/segment.h has the layout.
#pragma once

#include <absl/status/statusor.h>

#include <string_view>
#include <vector>

#include "common/base/fd.h"
#include "common/base/segment.h"

namespace muster::agent {

// References into the segment are valid until the next call that appends.
class SegmentWriter : public segment::Reader {
 public:
  // Values are never removed, so this bounds all that a job commits, overwritten or not.
  static constexpr uint64_t kDefaultMaxBytes = uint64_t{4} << 30;

  static absl::StatusOr<SegmentWriter> Create(uint32_t ranks,
                                              uint64_t max_bytes = kDefaultMaxBytes);

  // Goes on with a segment that an earlier agent made.
  static absl::StatusOr<SegmentWriter> Adopt(Fd file, uint64_t max_bytes = kDefaultMaxBytes);

  // RESOURCE_EXHAUSTED if the segment is full.
  absl::Status Append(Scope scope, Rank owner, std::string_view key, std::string_view value);

  // Finds or makes a note of `words` numbers, at first zero, that may be changed in place.
  absl::StatusOr<segment::Offset> OpenNote(std::string_view key, size_t words);
  uint64_t* Note(segment::Offset note) { return At<uint64_t>(note); }

  // The records that `rank` has made for other nodes after the offset `since`, oldest first.
  std::vector<const segment::Record*> ExportedSince(Rank rank, segment::Offset since) const;

  using Reader::EntryOf;
  segment::Header& mutable_header() { return *At<segment::Header>(0); }

  // A descriptor through which the segment can be neither written nor mapped for writing.
  Fd ShareForReading() const;
  Fd ShareForKeeping() const;

 private:
  SegmentWriter(Reader reader, Fd file, uint64_t max_bytes)
      : Reader(std::move(reader)), file_(std::move(file)), max_bytes_(max_bytes) {}

  // Zeroed and aligned.
  absl::StatusOr<segment::Offset> Allocate(uint64_t bytes);
  absl::Status MakeRoomInIndex();

  Fd file_;
  uint64_t max_bytes_;
};

}  // namespace muster::agent
