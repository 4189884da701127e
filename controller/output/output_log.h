// The newest part of one job's output, by offset.
//
// The bytes are serialised StreamOutputResponses that hold only chunks. Protobuf reads any run of
// whole chunks as one such message, so they go to readers without being parsed again.
#pragma once

#include <cstdint>
#include <deque>
#include <string>

#include "common/base/fd.h"

namespace muster::controller {

class OutputLog {
 public:
  struct Piece {
    uint64_t offset = 0;  // Above the one asked for if that is no longer kept.
    std::string bytes;    // Empty at the end.
  };

  virtual ~OutputLog() = default;

  virtual void Append(std::string chunks) = 0;

  // Some whole chunks from `offset` on.
  virtual Piece Read(uint64_t offset) const = 0;

  // Nothing before `offset` is needed any more.
  virtual void Release(uint64_t /*offset*/) {}

  uint64_t end() const { return end_; }

 protected:
  uint64_t end_ = 0;
};

// For an attached job. It keeps all that has not been released, and a little more for onlookers.
class MemoryLog final : public OutputLog {
 public:
  void Append(std::string chunks) override;
  Piece Read(uint64_t offset) const override;
  void Release(uint64_t offset) override;

 private:
  std::deque<Piece> pieces_;
};

// For a detached job: two files in a directory of its own, each named by the offset of its first
// byte. When the newer has half of `max_bytes` the older is deleted. Output that cannot be written
// is a gap that readers are told of, and never holds up the job.
class DiskLog final : public OutputLog {
 public:
  // Takes up what is in the directory, which is made when there is something to put in it.
  DiskLog(std::string directory, uint64_t max_bytes);

  void Append(std::string chunks) override;
  Piece Read(uint64_t offset) const override;

 private:
  struct File {
    uint64_t offset = 0;
    uint64_t size = 0;
  };

  std::string PathOf(const File& file) const;
  void StartFile();

  const std::string directory_;
  const uint64_t max_bytes_;
  std::deque<File> files_;
  Fd writing_;  // The last of `files_`, if we are adding to it.
  bool failed_ = false;
};

}  // namespace muster::controller
