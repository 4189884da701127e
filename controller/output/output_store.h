// Where the output of detached jobs is kept: in files beside a SQLite store, or in etcd.
//
// A job's output is a run of bytes, found by offset. They are serialised StreamOutputResponses that
// hold only chunks. Protobuf reads any run of whole chunks as one such message, so they go to
// readers without being parsed again.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "common/base/ids.h"
#include "controller/output/disk_thread.h"
#include "controller/store/records.h"

namespace muster::controller {

// Some whole chunks.
struct OutputPiece {
  uint64_t end() const { return offset + bytes.size(); }

  uint64_t offset = 0;
  std::string bytes;
};

// No call waits for a disk. Callbacks may run at once.
class OutputStore {
 public:
  struct Options {
    // Output goes to the store if `in_store`, else to this directory. With neither, none is kept.
    std::string directory;
    bool in_store = false;
    // Past this, a job's nodes keep its output. With `keep_newest`, its oldest part goes instead.
    uint64_t max_bytes_per_job = 64 << 20;
    bool keep_newest = false;
    uint64_t max_bytes_in_store = 512 << 20;
    // Works on the directory's files, and syncs them. Without it that is done at once, unsynced.
    std::shared_ptr<DiskThread> disk_thread;
  };

  // What is kept of one job.
  struct Extent {
    int64_t bytes = 0;
    uint64_t end = 0;
  };

  // Null if none is kept. `store` must outlive the result.
  static std::unique_ptr<OutputStore> Make(Store& store, const Options& options);
  virtual ~OutputStore() = default;

  // It must have succeeded before any other call.
  virtual void Load(const Store::Committed& done) = 0;

  // One at a time for each job. The piece replaces whatever is kept from its offset on, which can
  // only be what a crash has left. The oldest output goes so that about `keep_bytes` stay.
  virtual void Append(JobId id, OutputPiece piece, uint64_t keep_bytes,
                      const Store::Committed& done) = 0;
  // Nothing more will be appended.
  virtual void Close(JobId /*id*/) {}

  // From `offset` on, or from later if that is not kept. At the end, the piece is empty.
  virtual void Read(JobId id, uint64_t offset, const Reply<OutputPiece>& done) = 0;

  // Both delete output that nobody is writing. After Empty, a reader is told how much has gone.
  virtual void Empty(JobId id) = 0;
  virtual void Drop(JobId id) = 0;

  // How many more bytes it should take. Below zero, it is how many to delete first, and it is
  // kNoRoom if deleting does not help.
  static constexpr int64_t kNoRoom = INT64_MIN / 2;
  virtual int64_t Room() = 0;
  // Brings that up to date with what other programs have done.
  virtual void Measure(const Store::Committed& done) { done(absl::OkStatus()); }

  // How much to gather for one Append.
  virtual size_t piece_bytes() const = 0;

  // Output that has been emptied is among them.
  const std::map<JobId, Extent>& extents() const { return extents_; }
  Extent ExtentOf(JobId id) const { return extents_.contains(id) ? extents_.at(id) : Extent(); }
  int64_t total_bytes() const { return total_bytes_; }

 protected:
  void SetExtent(JobId id, Extent extent) {
    total_bytes_ += extent.bytes - std::exchange(extents_[id], extent).bytes;
  }
  void EraseExtent(JobId id) {
    SetExtent(id, {});
    extents_.erase(id);
  }

 private:
  std::map<JobId, Extent> extents_;
  int64_t total_bytes_ = 0;
};

std::unique_ptr<OutputStore> MakeFileOutputStore(const OutputStore::Options& options);
std::unique_ptr<OutputStore> MakeKeyedOutputStore(Store& store,
                                                  const OutputStore::Options& options);

inline std::unique_ptr<OutputStore> OutputStore::Make(Store& store, const Options& options) {
  if (options.in_store) return MakeKeyedOutputStore(store, options);
  return options.directory.empty() ? nullptr : MakeFileOutputStore(options);
}

}  // namespace muster::controller
