// Acting for a job's user.
//
// A shepherd takes on that user's effective ids, and so has their rights to files and no more. Its
// real user stays root, which keeps the user from signalling or tracing it. What it starts is the
// user's for good.
#pragma once

#include <fcntl.h>
#include <grp.h>
#include <unistd.h>

#include "agent/keeper/protocol.h"

namespace muster::keeper {

inline bool ActFor(const Account& account) {
  return account.groups.empty() ||
         (setgroups(account.groups.size(), account.groups.data()) == 0 &&
          setresgid(account.gid, account.gid, account.gid) == 0 && seteuid(account.uid) == 0);
}

inline bool GiveUpRealUser() {
  const uid_t user = geteuid();
  return getuid() == user || setresuid(user, user, user) == 0;
}

// access(2), for the effective user.
inline int Access(const char* path, int mode) {
  return faccessat(AT_FDCWD, path, mode, AT_EACCESS);
}

}  // namespace muster::keeper
