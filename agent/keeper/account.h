// Acting for a job's user.
//
// A shepherd takes on that user's effective ids, and so has their rights to files and no more. Its
// real user stays root, which keeps the user from signalling or tracing it. What it starts is the
// user's for good.
#pragma once

#include <fcntl.h>
#include <grp.h>
#include <linux/keyctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "agent/keeper/protocol.h"

namespace muster::keeper {

// Whoever has a session keyring can read all its keys. Where the call is forbidden, none can.
inline bool TakeNewKeyring() {
  return syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, nullptr) >= 0 || errno == ENOSYS ||
         errno == EPERM;
}

inline bool ActFor(const Account& account) {
  return account.groups.empty() ||
         (TakeNewKeyring() && setgroups(account.groups.size(), account.groups.data()) == 0 &&
          setresgid(account.gid, account.gid, account.gid) == 0 && seteuid(account.uid) == 0);
}

inline bool GiveUpRealUser() {
  const uid_t user = geteuid();
  if (getuid() == user) return true;
  if (setresuid(user, user, user) != 0) return false;
  // As a login does, so that the user's own keys are found.
  syscall(SYS_keyctl, KEYCTL_LINK, KEY_SPEC_USER_KEYRING, KEY_SPEC_SESSION_KEYRING);
  return true;
}

// access(2), for the effective user.
inline int Access(const char* path, int mode) {
  return faccessat(AT_FDCWD, path, mode, AT_EACCESS);
}

}  // namespace muster::keeper
