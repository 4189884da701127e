// One job's output, by offset.
//
// The bytes are serialised StreamOutputResponses that hold only chunks. Protobuf reads any run of
// whole chunks as one such message, so they go to readers without being parsed again.
#pragma once

#include <cstdint>
#include <deque>
#include <string>

#include "controller/store/store.h"

namespace muster::controller {

class OutputLog {
 public:
  struct Piece {
    uint64_t end() const { return offset + bytes.size(); }

    uint64_t offset = 0;
    std::string bytes;
  };

  virtual ~OutputLog() = default;

  // These two may call back at once. The log must last until they have, and no other may be called
  // before. A piece is at the end or beyond it, and can be read once it is kept.
  virtual void Load(const Store::Committed& done) { done(absl::OkStatus()); }
  virtual void Append(Piece piece, const Store::Committed& done) = 0;

  // Some whole chunks from `offset` on, or from later if those are not kept. None at the end.
  virtual Piece Read(uint64_t offset) const = 0;

  // Nothing before `offset` is needed any more.
  virtual void Release(uint64_t /*offset*/) {}
  // Drops the half chunk that a killed controller may have left there.
  virtual void CutAt(uint64_t /*offset*/) {}

  // From now on, a log that is stored drops its oldest part to stay within that many bytes.
  void KeepOnlyNewest(uint64_t bytes) { max_bytes_ = bytes; }

  // How much to gather for one Append. This much is well within what etcd takes at once.
  virtual size_t piece_bytes() const { return 256 << 10; }

  uint64_t end() const { return end_; }

 protected:
  uint64_t end_ = 0;
  uint64_t max_bytes_ = UINT64_MAX;
};

// For an attached job. It keeps all that has not been released, and a little more for onlookers.
class MemoryLog : public OutputLog {
 public:
  void Append(Piece piece, const Store::Committed& done) override;
  Piece Read(uint64_t offset) const override;
  void Release(uint64_t offset) override;

 protected:
  std::deque<Piece> pieces_;
};

}  // namespace muster::controller
