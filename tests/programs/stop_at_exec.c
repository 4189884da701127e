// Preloaded, it stops a process that is about to run a program named "stopped-early".

#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int execve(const char* path, char* const argv[], char* const envp[]) {
  if (strstr(path, "stopped-early") != NULL) syscall(SYS_kill, syscall(SYS_getpid), SIGSTOP);
  return (int)syscall(SYS_execve, path, argv, envp);
}

int execvpe(const char* file, char* const argv[], char* const envp[]) {
  return execve(file, argv, envp);
}
