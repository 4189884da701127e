// Preloaded, it fails every sync while the file "disk-is-broken" is in the working directory.

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int fd) {
  if (access("disk-is-broken", F_OK) != 0) return (int)syscall(SYS_fsync, fd);
  errno = EIO;
  return -1;
}

int fdatasync(int fd) { return fsync(fd); }
