// What the store needs to know of the file system that it is on, and room that it sets aside there.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

namespace muster::controller {

struct DiskSpace {
  int64_t size = 0;
  int64_t free = 0;
};

// Nothing if the file system does not say. A user's quota does not show in it.
std::optional<DiskSpace> SpaceAt(const std::string& path);

// 0 for a file that is not there.
int64_t LengthOf(const std::string& path);

// Whether other machines may have `path` mounted too.
bool IsOnNetwork(const std::string& path);

// Makes the names in a directory last. It reports failure by errno.
bool SyncDirectory(const std::string& path);

// A file of a few MiB that holds nothing, and gives way to what must be written on a full disk.
// Several threads may use it.
class Reserve {
 public:
  // The directory must exist by the first call.
  explicit Reserve(std::string directory) : directory_(std::move(directory)) {}

  // Makes it whole, if that leaves some room. Returns about how many bytes lack for that.
  int64_t Fill();
  // The same, but it does nothing if the reserve is whole.
  int64_t TopUp();
  // Frees up to that many bytes. False if it had none.
  bool Draw(int64_t bytes);

 private:
  const std::string directory_;
  const std::string path_ = directory_ + "/reserve";
  std::mutex mutex_;
  bool whole_ = false;
};

}  // namespace muster::controller
