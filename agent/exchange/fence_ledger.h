// What a node must remember of the fences of one signature. It lies in a segment, so that an agent
// which starts afresh numbers the next fence as its peers do, and knows a request that it has
// answered already.
//
// An agent may be killed between any two stores. So the ledger has two pages: the next fence is
// entered in the one that is not in force, and a single store turns to it.
#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "agent/exchange/job_data.h"

namespace muster::agent {

// `segment` must outlive the ledger. References are valid until it is appended to.
class FenceLedger {
 public:
  // Of a local participant.
  struct Line {
    uint64_t& released(Protocol protocol) {
      return protocol == Protocol::kPmix ? released_by_pmix : released_by_pmi;
    }

    // The id of its last request that was released.
    uint64_t released_by_pmix;
    uint64_t released_by_pmi;
    uint64_t delivered;  // The version of its data that all nodes of the signature have.
    uint64_t announced;  // The version that they know to exist.
  };

  // See wire::Gathered.
  struct Result {
    bool partial;
    bool withheld;
    bool owed;
  };

  static absl::StatusOr<FenceLedger> Open(SegmentWriter& segment, std::string_view signature,
                                          size_t participants) {
    const absl::StatusOr<segment::Offset> note = segment.OpenNote(
        signature, (sizeof(Head) + participants * sizeof(Account)) / sizeof(uint64_t));
    if (!note.ok()) return note.status();
    return FenceLedger(segment, *note);
  }

  // Also the number of the next fence.
  uint64_t completed() { return head().completed; }
  const Result& last_result() { return head().results[completed() % 2]; }
  Line& line(size_t participant) { return account(participant).pages[completed() % 2]; }

  // What a participant brings to the next fence is settled once, however often it is sent.
  bool sealed() { return head().sealed > completed(); }
  uint64_t& version_sealed(size_t participant) { return account(participant).version_sealed; }
  void Seal() { Publish(head().sealed); }

  Line& next_line(size_t participant) { return account(participant).pages[(completed() + 1) % 2]; }
  void Complete(Result result) {
    head().results[(completed() + 1) % 2] = result;
    Publish(head().completed);
  }

 private:
  struct Head {
    uint64_t completed;
    uint64_t sealed;
    std::array<Result, 2> results;
  };
  struct Account {
    std::array<Line, 2> pages;
    uint64_t version_sealed;
  };

  FenceLedger(SegmentWriter& segment, segment::Offset note) : segment_(&segment), note_(note) {}

  Head& head() { return *reinterpret_cast<Head*>(segment_->Note(note_)); }
  Account& account(size_t participant) {
    return reinterpret_cast<Account*>(&head() + 1)[participant];
  }
  void Publish(uint64_t& count) {
    std::atomic_ref(count).store(completed() + 1, std::memory_order_release);
  }

  SegmentWriter* segment_;
  segment::Offset note_;
};

}  // namespace muster::agent
