// Preloaded, it reports a full quota when a file named "over-quota" is closed, as NFS does.

#include <errno.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int close(int fd) {
  struct stat closed;
  struct stat doomed;
  const int fails = fstat(fd, &closed) == 0 && stat("over-quota", &doomed) == 0 &&
                    closed.st_dev == doomed.st_dev && closed.st_ino == doomed.st_ino;
  const int result = (int)syscall(SYS_close, fd);
  if (!fails) return result;
  errno = EDQUOT;
  return -1;
}
