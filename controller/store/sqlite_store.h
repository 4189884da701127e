// A store in one SQLite file.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>

#include "common/event_loop.h"
#include "controller/store/store.h"

namespace muster::controller {

// Creates the directory and the database if there is no trace of them. Refuses a directory that
// another process is using, and a database that is damaged or of a newer schema, which it leaves
// untouched.
//
// A thread of its own does the work. Commits that arrive while it waits for the disk go into one
// transaction, so that they share the next wait.
//
// A full disk fails commits until there is room, but for those that delete a key: a reserve lets
// jobs finish and be removed. After a failed sync nothing more is written, since
// the kernel may have dropped what it could not write.
absl::StatusOr<std::unique_ptr<Store>> OpenSqliteStore(
    EventLoop& loop, const std::string& directory, Store::Access access = Store::Access::kWrite);

}  // namespace muster::controller
