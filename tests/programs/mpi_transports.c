// mpi_transports [spawn HOST | system COMMAND]
//
// Sends a large message round a ring and puts one into a window, so that the library settles on its
// transports. Rank 0 then prints the variables that bear on their choice, and does what is asked.

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kBytes = 1 << 20 };

static const char* Variable(const char* name) { return getenv(name) == NULL ? "-" : getenv(name); }

static int Communicate(int rank, int size) {
  static char sent[kBytes];
  static char received[kBytes];
  memset(sent, rank, kBytes);
  const int next = (rank + 1) % size;
  const int previous = (rank + size - 1) % size;
  MPI_Sendrecv(sent, kBytes, MPI_CHAR, previous, 0, received, kBytes, MPI_CHAR, next, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  int wrong = received[kBytes - 1] != next;

  // Debian's Open MPI 4.1 has no windows over TCP.
  char* exposed = NULL;
  MPI_Win window;
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  if (MPI_Win_allocate(kBytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window) != MPI_SUCCESS)
    return wrong;
  if (rank == 0) fputs("has a window\n", stderr);
  MPI_Win_fence(0, window);
  MPI_Put(sent, kBytes, MPI_CHAR, next, 0, kBytes, MPI_CHAR, window);
  MPI_Win_fence(0, window);
  wrong |= exposed[kBytes - 1] != previous;
  MPI_Win_free(&window);
  return wrong;
}

static void SpawnOn(const char* program, const char* host) {
  MPI_Info info;
  MPI_Comm child;
  MPI_Info_create(&info);
  MPI_Info_set(info, "host", host);
  MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, info, 0, MPI_COMM_SELF, &child, MPI_ERRCODES_IGNORE);
  MPI_Info_free(&info);
  MPI_Comm_disconnect(&child);
}

int main(int argc, char** argv) {
  int rank = 0;
  int size = 0;
  MPI_Comm parent;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_get_parent(&parent);
  int status = size > 1 ? Communicate(rank, size) : 0;
  if (rank == 0) {
    printf("%s%s %s %s %s\n", parent == MPI_COMM_NULL ? "" : "child ", Variable("OMPI_MCA_btl"),
           Variable("OMPI_MCA_mtl"), Variable("OMPI_MCA_pml"), Variable("UCX_MEM_EVENTS"));
    fflush(stdout);
    if (argc == 3 && strcmp(argv[1], "spawn") == 0) SpawnOn(argv[0], argv[2]);
    // NOLINTNEXTLINE(cert-env33-c): a rank that runs a command is what is tested.
    if (argc == 3 && strcmp(argv[1], "system") == 0) status = system(argv[2]) != 0;
  }
  if (parent != MPI_COMM_NULL) MPI_Comm_disconnect(&parent);
  MPI_Finalize();
  return status;
}
