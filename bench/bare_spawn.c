// bare_spawn COUNT AT_ONCE COMMAND...
//
// Runs the command that many times and does nothing else: the rate that no launcher can pass.

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>

extern char** environ;

static double Seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char** argv) {
  if (argc < 4) return 2;
  const int count = atoi(argv[1]);
  const int at_once = atoi(argv[2]);
  char* const* command = argv + 3;
  const double start = Seconds();
  for (int turn = 0; turn < count + at_once; ++turn) {
    int status = 0;
    if (turn >= at_once && (wait(&status) < 0 || status != 0)) return 1;
    if (turn < count && posix_spawn(NULL, command[0], NULL, NULL, command, environ) != 0) return 1;
  }
  printf("jobs_per_second %f\n", count / (Seconds() - start));
  return 0;
}
