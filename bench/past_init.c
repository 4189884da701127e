// Each rank prints when it got past MPI_Init, in nanoseconds of the machine's monotonic clock.

#include <mpi.h>
#include <stdio.h>
#include <time.h>

int main(int argc, char** argv) {
  struct timespec now;
  MPI_Init(&argc, &argv);
  clock_gettime(CLOCK_MONOTONIC, &now);
  printf("past init at %lld\n", now.tv_sec * 1000000000LL + now.tv_nsec);
  return MPI_Finalize();
}
