// Where the output of detached jobs is kept.
#pragma once

#include <memory>
#include <string>

#include "common/base/ids.h"
#include "controller/output/output_log.h"

namespace muster::controller {

class Shelf {
 public:
  struct Options {
    // Output goes to the store if `in_store`, else to this directory. With neither, the last MiB or
    // so is in memory while its job is live.
    std::string directory;
    bool in_store = false;
    uint64_t max_bytes_per_job = 64 << 20;
    uint64_t max_bytes_in_store = 512 << 20;  // Past this, the output of the oldest jobs goes.
  };

  // `store` must outlive the shelf, and that its logs.
  static std::unique_ptr<Shelf> Make(Store& store, const Options& options);
  virtual ~Shelf() = default;

  // Before any other call.
  virtual void Load(const Store::Committed& done) { done(absl::OkStatus()); }

  virtual std::unique_ptr<OutputLog> Open(JobId /*id*/) { return std::make_unique<MemoryLog>(); }
  virtual void Drop(JobId /*id*/) {}
};

// Each job has a directory with two files, each named by the offset of its first byte. When the
// newer has half of the limit, the older is deleted. Files are written but not synced.
std::unique_ptr<Shelf> MakeDiskShelf(const Shelf::Options& options);

// For controllers that share nothing but their store.
std::unique_ptr<Shelf> MakeStoreShelf(Store& store, const Shelf::Options& options);

inline std::unique_ptr<Shelf> Shelf::Make(Store& store, const Options& options) {
  if (options.in_store) return MakeStoreShelf(store, options);
  return options.directory.empty() ? std::make_unique<Shelf>() : MakeDiskShelf(options);
}

}  // namespace muster::controller
