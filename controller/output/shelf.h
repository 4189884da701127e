// Where the output of detached jobs is kept.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "common/base/ids.h"
#include "controller/output/disk_thread.h"
#include "controller/output/output_log.h"

namespace muster::controller {

class Shelf {
 public:
  struct Options {
    // Output goes to the store if `in_store`, else to this directory. With neither, the last MiB or
    // so is in memory while its job is live.
    std::string directory;
    bool in_store = false;
    // Past this, a job's nodes keep its output. With `keep_newest`, its oldest part goes instead.
    uint64_t max_bytes_per_job = 64 << 20;
    bool keep_newest = false;
    uint64_t max_bytes_in_store = 512 << 20;
    // Writes the directory's files and syncs them. Without it they are written at once, unsynced.
    std::shared_ptr<DiskThread> writer;
  };

  // `store` must outlive the shelf, and that its logs.
  static std::unique_ptr<Shelf> Make(Store& store, const Options& options);
  virtual ~Shelf() = default;

  // Before any other call.
  virtual void Load(const Store::Committed& done) { done(absl::OkStatus()); }

  virtual std::unique_ptr<OutputLog> Open(JobId /*id*/) { return std::make_unique<MemoryLog>(); }
  // Both delete output that nobody is writing. After Empty, a reader is told how much has gone.
  virtual void Empty(JobId /*id*/) {}
  virtual void Drop(JobId /*id*/) {}

  // How many more bytes it should take. Below zero, it is how many to delete first, and it is
  // kNoRoom if deleting does not help.
  static constexpr int64_t kNoRoom = INT64_MIN / 2;
  virtual int64_t Room() { return INT64_MAX; }

  // In bytes. Output that has been emptied is among them.
  const std::map<JobId, int64_t>& sizes() const { return sizes_; }
  int64_t SizeOf(JobId id) const { return sizes_.contains(id) ? sizes_.at(id) : 0; }
  int64_t total_bytes() const { return total_bytes_; }

 protected:
  void NoteSize(JobId id, uint64_t bytes) {
    const auto size = static_cast<int64_t>(bytes);
    total_bytes_ += size - std::exchange(sizes_[id], size);
  }
  void NoteDropped(JobId id) {
    NoteSize(id, 0);
    sizes_.erase(id);
  }

 private:
  std::map<JobId, int64_t> sizes_;
  int64_t total_bytes_ = 0;
};

// Each job has a directory of files, each named by the offset of its first byte. Where only the
// newest is kept there are two, and the older is deleted when the newer has half of the limit.
std::unique_ptr<Shelf> MakeDiskShelf(const Shelf::Options& options);

// For controllers that share nothing but their store.
std::unique_ptr<Shelf> MakeStoreShelf(Store& store, const Shelf::Options& options);

inline std::unique_ptr<Shelf> Shelf::Make(Store& store, const Options& options) {
  if (options.in_store) return MakeStoreShelf(store, options);
  return options.directory.empty() ? std::make_unique<Shelf>() : MakeDiskShelf(options);
}

}  // namespace muster::controller
