// nvshmem_bootstrap PLUGIN
//
// Drives one of NVSHMEM's bootstrap plug-ins as NVSHMEM does when it starts. They are all of it
// that talks to a launcher, and need no GPU.

#include <dlfcn.h>
#include <stdio.h>

enum { kAbiVersion = 30000, kMaxRanks = 16 };

// What a plug-in fills in.
struct Bootstrap {
  int version, rank, size, local_rank, local_size;
  int (*allgather)(const void*, void*, int, struct Bootstrap*);
  int (*alltoall)(const void*, void*, int, struct Bootstrap*);
  int (*barrier)(struct Bootstrap*);
  void (*exit_all)(int);
  int (*finalize)(struct Bootstrap*);
  void* unused[8];
};

int main(int argc, char** argv) {
  void* plugin = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
  int (*init)(void*, struct Bootstrap*, int) = NULL;
  if (plugin != NULL) *(void**)&init = dlsym(plugin, "nvshmemi_bootstrap_plugin_init");
  struct Bootstrap world = {0};
  if (init == NULL || init(NULL, &world, kAbiVersion) != 0 || world.size > kMaxRanks) return 1;

  int sent[kMaxRanks];
  int gathered[kMaxRanks];
  int received[kMaxRanks];
  for (int peer = 0; peer < world.size; ++peer) sent[peer] = world.rank * 10 + peer;
  if (world.allgather(&world.rank, gathered, sizeof(int), &world) != 0 ||
      world.alltoall(sent, received, sizeof(int), &world) != 0 || world.barrier(&world) != 0)
    return 2;
  for (int peer = 0; peer < world.size; ++peer) {
    if (gathered[peer] != peer || received[peer] != peer * 10 + world.rank) return 3;
  }
  printf("%d of %d\n", world.rank, world.size);
  return world.finalize(&world);
}
