// naps COUNT
//
// Sleeps that often as Open MPI does while it waits for a fence, and prints the mean. No fence that
// is waited for in that way can take less.

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double Microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const int count = atoi(argv[1]);
  const double start = Microseconds();
  for (int nap = 0; nap < count; ++nap) usleep(100);
  printf("fence_us %f\n", (Microseconds() - start) / count);
  return 0;
}
