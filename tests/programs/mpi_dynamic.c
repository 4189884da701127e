// mpi_dynamic SCENARIO [ARG...]
//
// MPI's dynamic processes. A process that is spawned runs this too, with a scenario of its own.
// What it prints is what the tests expect.

#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION >= 5
#include <mpi-ext.h>
#define HAS_ULFM
#endif

static char* program;
static char** arguments;
static int rank;
static MPI_Comm parent;

static int SizeOf(MPI_Comm comm) {
  int size = 0;
  MPI_Comm_size(comm, &size);
  return size;
}

static MPI_Comm SpawnOver(MPI_Comm comm, int count, char* scenario) {
  char* argv[] = {scenario, NULL};
  MPI_Comm children = MPI_COMM_NULL;
  MPI_Comm_spawn(program, argv, count, MPI_INFO_NULL, 0, comm, &children, MPI_ERRCODES_IGNORE);
  return children;
}

// Counts the processes on both sides, and parts from the other.
static int MergeAndCount(MPI_Comm inter, int high) {
  MPI_Comm merged = MPI_COMM_NULL;
  int count = 1;
  MPI_Intercomm_merge(inter, high, &merged);
  MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, merged);
  MPI_Comm_free(&merged);
  MPI_Comm_disconnect(&inter);
  return count;
}

static void Child(void) { MergeAndCount(parent, 1); }

static void Merge(void) {
  const int count = MergeAndCount(SpawnOver(MPI_COMM_WORLD, 2, "child"), 0);
  if (rank == 0) printf("merged %d\n", count);
}

static void Middle(void) {
  Merge();
  Child();
}

static void Grandchildren(void) {
  const int count = MergeAndCount(SpawnOver(MPI_COMM_WORLD, 1, "middle"), 0);
  if (rank == 0) printf("top merged %d\n", count);
}

static void Concurrent(void) {
  printf("merged %d\n", MergeAndCount(SpawnOver(MPI_COMM_SELF, 1, "child"), 0));
}

static void Report(void) {
  int* app = NULL;
  int found = 0;
  char directory[4096];
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &app, &found);
  printf("app %d of %d in %s:", found ? *app : -1, SizeOf(MPI_COMM_WORLD),
         getcwd(directory, sizeof directory));
  for (char** word = arguments; *word != NULL; ++word) printf("[%s]", *word);
  printf("\n");
  Child();
}

static void Multiple(void) {
  char* programs[] = {program, program};
  char* first[] = {"report", "a b", "", "c\\d", NULL};
  char* second[] = {"report", NULL};
  char** argvs[] = {first, second};
  int counts[] = {1, 1};
  MPI_Info infos[2];
  for (int i = 0; i < 2; ++i) {
    MPI_Info_create(&infos[i]);
    MPI_Info_set(infos[i], "wdir", i == 0 ? "/" : "/usr");
  }
  MPI_Comm children = MPI_COMM_NULL;
  MPI_Comm_spawn_multiple(2, programs, argvs, counts, infos, 0, MPI_COMM_WORLD, &children,
                          MPI_ERRCODES_IGNORE);
  MergeAndCount(children, 0);
}

// KEY VALUE...: spawns two children with those info keys.
static void SpawnWith(void) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Comm children = MPI_COMM_NULL;
  char* argv[] = {"child", NULL};
  MPI_Info_create(&info);
  for (char** word = arguments; *word != NULL; word += 2) MPI_Info_set(info, word[0], word[1]);
  MPI_Comm_spawn(program, argv, 2, info, 0, MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
  MergeAndCount(children, 0);
}

static void Missing(void) {
  MPI_Comm children = MPI_COMM_NULL;
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  const int status = MPI_Comm_spawn("no-such-program", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0,
                                    MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
  puts(status == MPI_SUCCESS ? "spawned" : "refused");
}

static void Deserted(void) {
  MPI_Comm children = MPI_COMM_NULL;
  MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children,
                 MPI_ERRCODES_IGNORE);
}

static void Server(void) {
  char port[MPI_MAX_PORT_NAME];
  MPI_Comm client = MPI_COMM_NULL;
  if (rank == 0) {
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Publish_name("ocean", MPI_INFO_NULL, port);
  }
  MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &client);
  const int count = MergeAndCount(client, 0);
  if (rank == 0) printf("met %d\n", count);
}

static void Client(void) {
  char port[MPI_MAX_PORT_NAME];
  MPI_Comm server = MPI_COMM_NULL;
  if (rank == 0) MPI_Lookup_name("ocean", MPI_INFO_NULL, port);
  MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD);  // Intel MPI reads it in every rank.
  MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &server);
  MergeAndCount(server, 1);
}

static void Crash(void) { raise(SIGKILL); }

static void AwaitFile(const char* name) {
  while (access(name, F_OK) != 0) usleep(2000);
}

// The parent keeps out of MPI, where it might notice the crash and abort by itself.
static void CrashWhileConnected(void) {
  SpawnOver(MPI_COMM_WORLD, 1, "crash-once-spawned");
  close(creat("spawned", 0600));
  pause();
}

static void CrashOnceSpawned(void) {
  AwaitFile("spawned");
  Crash();
}

static void PartThenCrash(void) {
  Child();
#ifdef MPICH
  // MPICH tells its runtime nothing of a disconnect, only of the finalize after it.
  MPI_Finalize();
  exit(9);
#endif
  Crash();
}

// Goes on until the test makes the file "go".
static void CrashAfterDisconnect(void) {
  MergeAndCount(SpawnOver(MPI_COMM_WORLD, 1, "part-then-crash"), 0);
  AwaitFile("go");
  puts("survived");
}

static void Part(void) { MPI_Comm_disconnect(&parent); }

// ROUNDS: prints the mean time of a round. With a second argument it stops after each fifth of
// them, until a byte comes on stdin.
static void Rounds(void) {
  const int rounds = atoi(arguments[0]);
  const double start = MPI_Wtime();
  for (int round = 1; round <= rounds; ++round) {
    MPI_Comm children = SpawnOver(MPI_COMM_WORLD, 1, "part");
    MPI_Comm_disconnect(&children);
    if (arguments[1] == NULL || round % (rounds / 5) != 0) continue;
    printf("after %d\n", round);
    fflush(stdout);
    if (getchar() == EOF) break;
  }
  printf("round_ms %f\n", (MPI_Wtime() - start) * 1000 / rounds);
}

#ifdef HAS_ULFM
static void Recover(void) {
  MPI_Comm survivors = MPI_COMM_NULL;
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == SizeOf(MPI_COMM_WORLD) - 1) Crash();
  while (MPI_Barrier(MPI_COMM_WORLD) == MPI_SUCCESS) {
  }
  MPIX_Comm_revoke(MPI_COMM_WORLD);
  MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors);
  const int count = MergeAndCount(SpawnOver(survivors, 1, "child"), 0);
  if (rank == 0) printf("shrank to %d, and grew to %d\n", SizeOf(survivors), count);
}
#endif

#if MPI_VERSION >= 4 || defined(HAS_ULFM)
// MPICH 5 can hang, under any launcher, if a rank opens MPI anew while another is still closing it:
// the two then use different shared memory of one name. So each adds a byte to a file, and waits.
static void AwaitClosings(int count) {
#ifdef MPICH
  const int file = open("closings", O_WRONLY | O_CREAT | O_APPEND, 0600);
  if (write(file, ".", 1) != 1) abort();
  while (lseek(file, 0, SEEK_END) < count) usleep(2000);
  close(file);
#else
  (void)count;
#endif
}

static int Sessions(void) {
  const int rounds = arguments[0] == NULL ? 2 : 1;
  for (int round = 0; round < rounds; ++round) {
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    int sets = 0;
    int count = 1;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &sets);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "tag", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm);
    printf("session of %d\n", count);
    MPI_Group_free(&group);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    if (round == 0) AwaitClosings(count);
  }
  return 0;
}
#else
static int Sessions(void) { return 2; }
#endif

static const struct {
  const char* name;
  void (*run)(void);
} kScenarios[] = {
    {"child", Child},
    {"client", Client},
    {"concurrent", Concurrent},
    {"crash", Crash},
    {"crash-after-disconnect", CrashAfterDisconnect},
    {"crash-once-spawned", CrashOnceSpawned},
    {"crash-while-connected", CrashWhileConnected},
    {"deserted", Deserted},
    {"grandchildren", Grandchildren},
    {"merge", Merge},
    {"middle", Middle},
    {"missing", Missing},
    {"multiple", Multiple},
    {"part", Part},
    {"part-then-crash", PartThenCrash},
#ifdef HAS_ULFM
    {"recover", Recover},
#endif
    {"report", Report},
    {"rounds", Rounds},
    {"server", Server},
    {"spawn-with", SpawnWith},
};

int main(int argc, char** argv) {
  program = argv[0];
  arguments = argv + 2;
  if (strcmp(argv[1], "sessions") == 0) return Sessions();
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_get_parent(&parent);
  for (size_t i = 0; i < sizeof kScenarios / sizeof *kScenarios; ++i) {
    if (strcmp(argv[1], kScenarios[i].name) != 0) continue;
    kScenarios[i].run();
    return MPI_Finalize();
  }
  return 2;
}
