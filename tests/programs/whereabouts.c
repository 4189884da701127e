// Prints its rank, host and first 32 CPUs. It is linked with MPI, and takes no time to start it.

#define _GNU_SOURCE

#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void) {
  int initialized = 0;
  MPI_Initialized(&initialized);
  char host[256] = "";
  gethostname(host, sizeof host - 1);
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof cpus, &cpus);
  char mask[33] = "";
  for (int cpu = 0; cpu < 32; ++cpu) mask[cpu] = CPU_ISSET(cpu, &cpus) ? 'B' : '.';
  const char* rank = getenv("OMPI_COMM_WORLD_RANK");
  printf("rank %s %s %s\n", rank != NULL ? rank : getenv("PMI_RANK"), host, mask);
  return initialized;
}
