// The files that a job's user has named for its output.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "agent/keeper/protocol.h"
#include "agent/keeper/stragglers.h"

namespace muster::keeper {

// Where one of a rank's two streams goes.
struct OutputTarget {
  bool is_stderr = false;  // Among what is forwarded.
  Fd file;
  std::string file_path;
};

// Closes a file that has been written. Some file systems tell only now of a full disk or quota.
inline bool CloseWritten(Fd& file) { return !file || close(file.Release()) == 0; }

class OutputFiles {
 public:
  // `plan` must outlive this object, and this object the job on all its nodes.
  explicit OutputFiles(const Launch& plan) : plan_(plan) {}

  // `is_own` says that no other node or job has the path. Returns the reason if it fails.
  std::optional<std::string> Open(const std::string& path, bool is_own, OutputTarget& target);

 private:
  // Empties it, unless another of the job's nodes has.
  bool Claim(const Fd& file, Fd& lock) const;

  const Launch& plan_;
  std::map<FileId, Fd> opened_;  // With the lock on each that is shared.
};

}  // namespace muster::keeper
