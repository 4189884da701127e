#include "controller/store/disk.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "common/base/fd.h"

namespace muster::controller {
namespace {

// As much as SQLite's log holds between two checkpoints, and a few nodes' unacknowledged output.
constexpr int64_t kReserveBytes = 4 << 20;

constexpr auto kNetworkFileSystems = std::to_array<uint32_t>({
    0x00006969,  // NFS
    0x0000517b,  // SMB
    0xfe534d42,  // SMB2
    0xff534d42,  // CIFS
    0x0bd00bd0,  // Lustre
    0x47504653,  // GPFS
    0x19830326,  // BeeGFS
    0xaad7aaea,  // PanFS
    0x00c36400,  // CephFS
    0x5346414f,  // OpenAFS
    0x6b414653,  // kAFS
    0x01161970,  // GFS2
    0x7461636f,  // OCFS2
    0x01021997,  // 9P
    0x65735546,  // FUSE, which may be anything
});

}  // namespace

int64_t LengthOf(const std::string& path) {
  struct stat file {};
  return stat(path.c_str(), &file) == 0 ? file.st_size : 0;
}

std::optional<DiskSpace> SpaceAt(const std::string& path) {
  struct statvfs disk {};
  if (statvfs(path.c_str(), &disk) != 0 || disk.f_blocks == 0) return std::nullopt;
  const auto bytes = [&](uint64_t blocks) {
    return static_cast<int64_t>(std::min(blocks, INT64_MAX / 2 / disk.f_frsize) * disk.f_frsize);
  };
  return DiskSpace{bytes(disk.f_blocks), bytes(disk.f_bavail)};
}

bool IsOnNetwork(const std::string& path) {
  struct statfs disk {};
  return statfs(path.c_str(), &disk) == 0 &&
         std::ranges::count(kNetworkFileSystems, static_cast<uint32_t>(disk.f_type)) > 0;
}

bool SyncDirectory(const std::string& path) {
  const Fd directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // Some file systems have no such thing.
  return directory && (fsync(directory.get()) == 0 || errno == EINVAL);
}

int64_t Reserve::Fill() {
  const std::lock_guard lock(mutex_);
  const std::optional<DiskSpace> space = SpaceAt(directory_);
  const int64_t size = space ? std::min(kReserveBytes, space->size / 32) : kReserveBytes;
  const int64_t wanted = size + size / 4;
  const int64_t held = std::min(LengthOf(path_), size);
  if (space && held + space->free < wanted) return wanted - held - space->free;
  // Only trying shows what a quota allows.
  const Fd file(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  const int error = file ? posix_fallocate(file.get(), held, wanted - held) : errno;
  std::ignore = ftruncate(file.get(), error == 0 ? size : held);
  whole_ = error != ENOSPC && error != EDQUOT;
  return whole_ ? 0 : wanted - held;
}

int64_t Reserve::TopUp() {
  std::unique_lock lock(mutex_);
  if (whole_) return 0;
  lock.unlock();
  return Fill();
}

bool Reserve::Draw(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  whole_ = false;
  const int64_t held = LengthOf(path_);
  return held > 0 && truncate(path_.c_str(), std::max<int64_t>(held - bytes, 0)) == 0;
}

}  // namespace muster::controller
