// Preloaded, it makes the file "asked" when the user bob is looked up, and holds the answer back
// until the file "answer" is there too.

#include <dlfcn.h>
#include <fcntl.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

typedef int LookUp(const char*, struct passwd*, char*, size_t, struct passwd**);

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved.
int getpwnam_r(const char* name, struct passwd* user, char* buffer, size_t size,
               struct passwd** found) {
  if (strcmp(name, "bob") == 0) {
    close(creat("asked", 0600));
    while (access("answer", F_OK) != 0) usleep(10000);
  }
  return ((LookUp*)dlsym(RTLD_NEXT, "getpwnam_r"))(name, user, buffer, size, found);
}
