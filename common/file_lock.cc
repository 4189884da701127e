#include "common/file_lock.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "common/base/posix.h"
#include "common/check.h"
#include "common/text.h"

namespace muster {
namespace {

constexpr flock kWholeFile{.l_type = F_WRLCK, .l_whence = SEEK_SET};

std::optional<pid_t> HolderOf(const Fd& file) {
  flock lock = kWholeFile;
  if (fcntl(file.get(), F_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) return std::nullopt;
  return lock.l_pid;
}

bool Lock(const Fd& file, LockWait wait) {
  // A process that has just been killed takes a moment to let go.
  constexpr int kTries = 200;
  constexpr useconds_t kPauseMicroseconds = 5000;
  for (int tries = 1;; ++tries) {
    if (fcntl(file.get(), wait == LockWait::kWait ? F_SETLKW : F_SETLK, &kWholeFile) == 0)
      return true;
    if ((errno != EAGAIN && errno != EACCES) || tries == kTries) return false;
    usleep(kPauseMicroseconds);
  }
}

}  // namespace

absl::Status MakePrivateDirectory(const std::string& directory) {
  std::filesystem::path path(directory);
  if (!path.has_filename()) path = path.parent_path();
  std::error_code ignored;  // mkdir gives the error that matters.
  std::filesystem::create_directories(path.parent_path(), ignored);
  if (mkdir(directory.c_str(), 0700) == 0 || errno == EEXIST) return absl::OkStatus();
  return absl::FailedPreconditionError(Cat("cannot create ", directory, ": ", ErrorText(errno)));
}

absl::StatusOr<Fd> LockDirectory(const std::string& directory, std::string_view name,
                                 LockWait wait) {
  MUSTER_RETURN_IF_ERROR(MakePrivateDirectory(directory));
  const std::string path = Cat(directory, "/", name);
  Fd file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (file && Lock(file, wait)) return file;
  if (file && (errno == EAGAIN || errno == EACCES)) {
    return absl::AlreadyExistsError(
        Cat(directory, " is in use by process ", HolderOf(file).value_or(0)));
  }
  return absl::FailedPreconditionError(Cat("cannot lock ", path, ": ", ErrorText(errno)));
}

std::optional<pid_t> LockHolder(const std::string& directory, std::string_view name) {
  const Fd file(open(Cat(directory, "/", name).c_str(), O_RDONLY | O_CLOEXEC));
  return file ? HolderOf(file) : std::nullopt;
}

}  // namespace muster
