// The files that last as long as a job: its two directories, and what its ranks register.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <tuple>

#include "common/base/local_protocol.h"

namespace muster::keeper {

// The keeper chooses the names before it forks a shepherd, so either can remove the directories if
// the other is killed. Nothing is removed on destruction.
class JobFiles {
 public:
  JobFiles();

  // Returns the reason if it fails.
  std::optional<std::string> Create();

  // Under TMPDIR.
  const std::string& directory() const { return directory_; }
  // Under /dev/shm; empty where that cannot be written.
  const std::string& memory_directory() const { return memory_directory_; }

  void Add(const local::Litter& litter);

  // Follows no symbolic link.
  void Remove();

  // The two directories. Root must not walk what a user can change beneath it.
  void RemoveAsOwner() const;

 private:
  void RemoveDirectory(const std::string& path, bool recursive, bool keep_top) const;

  std::string directory_;
  std::string memory_directory_;
  std::set<std::tuple<local::Litter::Kind, bool, std::string>> litter_;
  std::set<std::string> spared_;
};

}  // namespace muster::keeper
