// An OpenSHMEM program: each PE writes its number into the next.

#include <shmem.h>
#include <stdio.h>

int main(void) {
  static int before = -1;
  shmem_init();
  shmem_int_p(&before, shmem_my_pe(), (shmem_my_pe() + 1) % shmem_n_pes());
  shmem_barrier_all();
  printf("%d after %d\n", shmem_my_pe(), before);
  shmem_finalize();
  return 0;
}
