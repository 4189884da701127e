// Preloaded, it lets any process bind to any of 32 CPUs. Each process's mask is a file in the
// directory MASKS, so that it lasts through exec.

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kMaskBytes = 4 };

static int OpenMask(pid_t pid, int flags) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%d", getenv("MASKS"), pid == 0 ? getpid() : pid);
  return open(path, flags, 0600);
}

int sched_setaffinity(pid_t pid, size_t size, const cpu_set_t* cpus) {
  const int file = OpenMask(pid, O_WRONLY | O_CREAT);
  const ssize_t written = write(file, cpus, size < kMaskBytes ? size : kMaskBytes);
  close(file);
  return written > 0 ? 0 : -1;
}

int sched_getaffinity(pid_t pid, size_t size, cpu_set_t* cpus) {
  memset(cpus, 0, size);
  const int file = OpenMask(pid, O_RDONLY);
  if (read(file, cpus, kMaskBytes) != kMaskBytes) memset(cpus, 0xff, kMaskBytes);
  close(file);
  return 0;
}
