#include "agent/keeper/job_files.h"

#include <dirent.h>
#include <sys/stat.h>

#include <cerrno>
#include <memory>
#include <vector>

#include "agent/keeper/account.h"
#include "common/base/posix.h"

namespace muster::keeper {
namespace {

using Kind = local::Litter::Kind;

constexpr mode_t kOwnerOnly = 0700;

std::string TemporaryRoot() {
  const std::string wanted(GetEnv("TMPDIR"));
  const bool usable = wanted.starts_with('/') && Access(wanted.c_str(), W_OK | X_OK) == 0;
  return usable ? wanted : "/tmp";
}

bool IsDirectory(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

std::vector<std::string> PathsIn(const std::string& directory) {
  std::vector<std::string> paths;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(directory.c_str()), closedir);
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") paths.emplace_back(directory).append("/").append(name);
  }
  return paths;
}

std::string WithoutTrailingSlashes(std::string path) {
  while (path.ends_with('/')) path.pop_back();
  return path;
}

}  // namespace

JobFiles::JobFiles() {
  const std::string name = "/muster-" + RandomHex(8);
  directory_ = WithoutTrailingSlashes(TemporaryRoot()) + name;
  memory_directory_ = "/dev/shm" + name + "-shm";
}

std::optional<std::string> JobFiles::Create() {
  if (mkdir(directory_.c_str(), kOwnerOnly) != 0) {
    return "cannot create the temporary directory " + directory_ + ": " + ErrorText(errno);
  }
  if (mkdir(memory_directory_.c_str(), kOwnerOnly) != 0) memory_directory_.clear();
  return std::nullopt;
}

void JobFiles::Add(const local::Litter& litter) {
  std::string path = WithoutTrailingSlashes(litter.path);
  if (litter.kind == Kind::kSpared) {
    spared_.insert(std::move(path));
  } else {
    litter_.emplace(litter.kind, litter.keep_top, std::move(path));
  }
}

void JobFiles::RemoveDirectory(const std::string& path, bool recursive, bool keep_top) const {
  if (!IsDirectory(path)) return;
  if (!keep_top && rmdir(path.c_str()) == 0) return;
  // A rank may have taken away its own right to list or change the directory.
  if (Access(path.c_str(), R_OK | W_OK | X_OK) != 0) chmod(path.c_str(), kOwnerOnly);
  for (const std::string& child : PathsIn(path)) {
    if (spared_.contains(child) || unlink(child.c_str()) == 0) continue;
    if (recursive) RemoveDirectory(child, recursive, /*keep_top=*/false);
  }
  if (!keep_top) rmdir(path.c_str());
}

void JobFiles::RemoveAsOwner() const {
  const uid_t self = geteuid();
  for (const std::string& path : {directory_, memory_directory_}) {
    struct stat status {};
    if (lstat(path.c_str(), &status) != 0 || seteuid(status.st_uid) != 0) continue;
    RemoveDirectory(path, /*recursive=*/true, /*keep_top=*/false);
    std::ignore = seteuid(self);
  }
}

void JobFiles::Remove() {
  for (const auto& [kind, keep_top, path] : litter_) {
    if (spared_.contains(path)) continue;
    if (kind == Kind::kFile) {
      unlink(path.c_str());
    } else {
      RemoveDirectory(path, kind == Kind::kTree, keep_top);
    }
  }
  litter_.clear();
  spared_.clear();
  RemoveDirectory(directory_, /*recursive=*/true, /*keep_top=*/false);
  RemoveDirectory(memory_directory_, /*recursive=*/true, /*keep_top=*/false);
}

}  // namespace muster::keeper
