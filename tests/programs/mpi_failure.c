// mpi_failure abort [flush] | hang | idle
//
// The last rank writes its last words and aborts, or all ranks wait for a message that never comes.
// An idle rank lingers without calling init.

#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char** argv) {
  if (strcmp(argv[1], "idle") == 0) return (int)sleep(1);
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Barrier(MPI_COMM_WORLD);

  if (strcmp(argv[1], "abort") == 0 && rank == size - 1) {
    for (int line = 0; line < 5000; ++line) printf("last words %d\n", line);
    if (argc > 2) fflush(stdout);
    fprintf(stderr, "the reason\n");
    MPI_Abort(MPI_COMM_WORLD, 7);
  }
  if (strcmp(argv[1], "hang") == 0) {
    puts("waiting");
    fflush(stdout);
  }
  MPI_Recv(&rank, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return 1;
}
