// Each rank reads what its neighbour has put, and what its node's first rank has, over PMI-2.

#include <slurm/pmi2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void Check(int status, const char* call) {
  if (status == PMI2_SUCCESS) return;
  fprintf(stderr, "%s failed with %d\n", call, status);
  exit(1);
}
#define CHECK(call) Check(call, #call)

int main(void) {
  int spawned = 0;
  int size = 0;
  int rank = 0;
  int app = 0;
  int length = 0;
  int found = 0;
  char job[PMI2_MAX_VALLEN];
  char key[PMI2_MAX_KEYLEN];
  char card[PMI2_MAX_VALLEN];
  char note[PMI2_MAX_VALLEN];
  char map[PMI2_MAX_VALLEN];
  CHECK(PMI2_Init(&spawned, &size, &rank, &app));
  CHECK(PMI2_Job_GetId(job, sizeof job));
  CHECK(PMI2_Info_GetJobAttr("PMI_process_mapping", map, sizeof map, &found));

  if (strcmp(getenv("MPI_LOCALRANKID"), "0") == 0) CHECK(PMI2_Info_PutNodeAttr("note", "shared"));
  CHECK(PMI2_Info_GetNodeAttr("note", note, sizeof note, &found, /*waitfor=*/1));

  snprintf(key, sizeof key, "card-%d", rank);
  snprintf(card, sizeof card, "of %d", rank);
  CHECK(PMI2_KVS_Put(key, card));
  CHECK(PMI2_KVS_Fence());
  snprintf(key, sizeof key, "card-%d", (rank + 1) % size);
  CHECK(PMI2_KVS_Get(job, PMI2_ID_NULL, key, card, sizeof card, &length));

  printf("%d of %d: %s, %s, %s\n", rank, size, card, note, map);
  CHECK(PMI2_Finalize());
  return 0;
}
