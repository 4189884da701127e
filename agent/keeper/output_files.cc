#include "agent/keeper/output_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>

#include "common/base/hash.h"
#include "common/base/posix.h"

namespace muster::keeper {
namespace {

// The number of the descriptor that a path such as /dev/stdout names, or empty. Opened here, it
// would be the shepherd's and not the user's.
std::string DescriptorNamed(std::filesystem::path path) {
  constexpr int kMaxLinks = 40;
  std::error_code error;
  for (int links = 0; links < kMaxLinks && !error; ++links) {
    if (path.parent_path() == "/proc/self/fd" || path.parent_path() == "/dev/fd")
      return path.filename();
    path = (path.parent_path() / std::filesystem::read_symlink(path, error)).lexically_normal();
  }
  return "";
}

}  // namespace

std::optional<std::string> OutputFiles::Open(const std::string& path, bool is_own,
                                             OutputTarget& target) {
  if (path.empty()) return std::nullopt;
  if (const std::string descriptor = DescriptorNamed(path); !descriptor.empty()) {
    target.is_stderr = descriptor == "2";
    if (descriptor == "1" || descriptor == "2") return std::nullopt;
    return "cannot write " + path +
           ": of the caller's descriptors, ranks reach only stdout and stderr";
  }
  for (size_t slash = path.find('/', 1); slash != std::string::npos;
       slash = path.find('/', slash + 1)) {
    mkdir(path.substr(0, slash).c_str(), 0777);
  }
  target.file_path = path;
  target.file.Reset(
      open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666));
  struct stat status {};
  if (!target.file || fstat(target.file.get(), &status) != 0)
    return "cannot write " + path + ": " + ErrorText(errno);
  // Its reader could hold up the shepherd, which must stay able to end the job.
  if (S_ISFIFO(status.st_mode)) return "cannot write " + path + ": it is a pipe";

  const auto [opened, is_first] = opened_.try_emplace({status.st_dev, status.st_ino});
  if (!is_first || !S_ISREG(status.st_mode)) return std::nullopt;
  if (is_own && ftruncate(target.file.get(), 0) != 0)
    return "cannot empty " + path + ": " + ErrorText(errno);
  if (!is_own && plan_.replace_shared_files && !Claim(target.file, opened->second))
    return "cannot tell whether another node writes to " + path +
           ", since it cannot be locked: " + ErrorText(errno) + "; put %r or %h in its name";
  return std::nullopt;
}

// Each node keeps a read lock on a byte that stands for the job. The first gets a write lock
// instead.
bool OutputFiles::Claim(const Fd& file, Fd& lock) const {
  constexpr int kMaxTries = 10'000;
  lock.Reset(open(PathOfFd(file.get()).c_str(), O_RDWR | O_CLOEXEC));
  struct flock byte {
    .l_type = F_WRLCK, .l_whence = SEEK_SET,
    .l_start = static_cast<off_t>(StableHash(plan_.nspace) >> 2), .l_len = 1
  };
  if (fcntl(lock.get(), F_OFD_SETLK, &byte) == 0 && ftruncate(file.get(), 0) != 0) return false;
  byte.l_type = F_RDLCK;
  for (int tries = 1; fcntl(lock.get(), F_OFD_SETLK, &byte) != 0; ++tries) {
    if ((errno != EAGAIN && errno != EACCES) || tries == kMaxTries) return false;
    usleep(1000);
  }
  return true;
}

}  // namespace muster::keeper
