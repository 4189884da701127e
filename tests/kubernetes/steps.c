// steps FILE
//
// Does allreduces, at each of which every rank prints a line, until rank 0 finds the file. So a
// test decides how long the job lasts, and can tell whether any of its output is missing or
// repeated.

#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char** argv) {
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int steps = 0;
  for (int done = 0; !done; ++steps) {
    const int found = rank == 0 && access(argv[1], F_OK) == 0;
    MPI_Allreduce(&found, &done, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    printf("rank %d step %d\n", rank, steps);
    fflush(stdout);
    usleep(50000);
  }
  printf("rank %d took %d\n", rank, steps);
  return MPI_Finalize();
}
