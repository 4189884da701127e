// Preloaded, it makes every file system look like NFS.

#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

int statfs(const char* path, struct statfs* disk) {
  const int result = (int)syscall(SYS_statfs, path, disk);
  disk->f_type = NFS_SUPER_MAGIC;
  return result;
}
