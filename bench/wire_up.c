// wire_up [FENCES]
//
// What Open MPI asks of its runtime at start: init, put 256 bytes, fence, get from every
// rank, finalize. With a number it goes on to an empty fence, and then times that many more.

#include <pmix.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void Require(bool condition, const char* step) {
  if (condition) return;
  fprintf(stderr, "wire_up: %s failed\n", step);
  exit(1);
}

static double Microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void Release(pmix_status_t status, void* active) {
  Require(status == PMIX_SUCCESS, "fence");
  *(atomic_bool*)active = false;
}

// As Open MPI waits for one.
static void Fence(const pmix_info_t* info, size_t count) {
  atomic_bool active = true;
  const pmix_status_t status = PMIx_Fence_nb(NULL, 0, info, count, Release, &active);
  Require(status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED, "fence");
  while (status == PMIX_SUCCESS && active) usleep(100);
}

static double MeanEmptyFence(int count) {
  Fence(NULL, 0);
  const double start = Microseconds();
  for (int i = 0; i < count; ++i) Fence(NULL, 0);
  return (Microseconds() - start) / (count > 0 ? count : 1);
}

int main(int argc, char** argv) {
  pmix_proc_t self;
  pmix_info_t library;
  PMIx_Info_load(&library, PMIX_MODEL_LIBRARY_NAME, "OpenMPI", PMIX_STRING);
  Require(PMIx_Init(&self, &library, 1) == PMIX_SUCCESS, "init");
  pmix_proc_t peer = self;
  peer.rank = PMIX_RANK_WILDCARD;
  pmix_value_t* found = NULL;
  Require(PMIx_Get(&peer, PMIX_JOB_SIZE, NULL, 0, &found) == PMIX_SUCCESS, "get of the size");
  const uint32_t size = found->data.uint32;
  PMIX_VALUE_RELEASE(found);

  char card[256];
  memset(card, (char)self.rank, sizeof card);
  pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {card, sizeof card}};
  Require(PMIx_Put(PMIX_GLOBAL, "card", &value) == PMIX_SUCCESS, "put");
  Require(PMIx_Commit() == PMIX_SUCCESS, "commit");
  pmix_info_t collect;
  PMIx_Info_load(&collect, PMIX_COLLECT_DATA, NULL, PMIX_BOOL);
  Fence(&collect, 1);

  for (peer.rank = 0; peer.rank < size; ++peer.rank) {
    Require(PMIx_Get(&peer, "card", NULL, 0, &found) == PMIX_SUCCESS, "get");
    Require(found->data.bo.size == sizeof card && found->data.bo.bytes[0] == (char)peer.rank,
            "check");
    PMIX_VALUE_RELEASE(found);
  }

  const double fence = argc > 1 ? MeanEmptyFence(atoi(argv[1])) : 0;
  if (self.rank == 0) printf("ranks %u\nfence_us %f\n", size, fence);
  Require(PMIx_Finalize(NULL, 0) == PMIX_SUCCESS, "finalize");
  return 0;
}
