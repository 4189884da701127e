// A lock that says which process uses a directory. The kernel releases it when that process dies.
#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <optional>
#include <string>

#include "common/base/fd.h"

namespace muster {

enum class LockWait { kRefuse, kWait };

// Creates `directory` for its owner alone if it is missing, and locks the file `name` in it for as
// long as the result is open. If another process has it, kRefuse gives ALREADY_EXISTS.
absl::StatusOr<Fd> LockDirectory(const std::string& directory, std::string_view name,
                                 LockWait wait = LockWait::kRefuse);

// The process that holds the lock. The holder itself must not ask: that would release it.
std::optional<pid_t> LockHolder(const std::string& directory, std::string_view name);

// Creates a directory for its owner alone, and any that are missing above it.
absl::Status MakePrivateDirectory(const std::string& directory);

}  // namespace muster
