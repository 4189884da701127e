// What a node must remember of the fences of one signature. It lies in a segment, so that an agent
// which starts afresh numbers the next fence as its peers do, and knows a request that it has
// answered already.
#pragma once

#include <absl/status/statusor.h>

#include <string_view>

#include "agent/exchange/job_data.h"

namespace muster::agent {

// `segment` must outlive the ledger. References are valid until it is appended to.
class FenceLedger {
 public:
  static absl::StatusOr<FenceLedger> Open(SegmentWriter& segment, std::string_view signature,
                                          size_t participants) {
    const absl::StatusOr<segment::Offset> note =
        segment.OpenNote(signature, 1 + participants * kWordsEach);
    if (!note.ok()) return note.status();
    return FenceLedger(segment, *note);
  }

  // Also the number of the next fence.
  uint64_t& completed() { return Word(0); }

  // Of a local participant: the id of its last request that was released,
  uint64_t& released(size_t participant, Protocol protocol) {
    return Word((protocol == Protocol::kPmix ? 1 : 2) + participant * kWordsEach);
  }
  // the version of its data that all nodes of the signature have,
  uint64_t& delivered(size_t participant) { return Word(3 + participant * kWordsEach); }
  // and the version that they know to exist.
  uint64_t& announced(size_t participant) { return Word(4 + participant * kWordsEach); }

 private:
  static constexpr size_t kWordsEach = 4;

  FenceLedger(SegmentWriter& segment, segment::Offset note) : segment_(&segment), note_(note) {}
  uint64_t& Word(size_t index) { return segment_->Note(note_)[index]; }

  SegmentWriter* segment_;
  segment::Offset note_;
};

}  // namespace muster::agent
