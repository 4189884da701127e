// Every way for a job to end. The sandbox checks after each that nothing is left.

#include <csignal>

#include "common/base/posix.h"
#include "tests/support/sandbox.h"

namespace muster::test {
namespace {

using ::testing::ElementsAre;
using ::testing::MatchesRegex;

class EndingTest : public Sandbox {};

// A rank with a child, a grandchild that has left its session, and no wish to end.
constexpr const char* kStubborn =
    "trap '' INT TERM; (setsid sleep 1000 >/dev/null 2>&1 &); echo up; sleep 1000";

TEST_F(EndingTest, FirstFailureEndsTheJobAndIsToldInOneLine) {
  const Outcome outcome = Execute(Script(3, "[ $PMI_RANK = 1 ] && exit 42; exec sleep 1000"));
  EXPECT_EQ(outcome.status, 42);
  EXPECT_THAT(outcome.err, MatchesRegex("muster: rank 1 on [^ ]+ exited with status 42\n"));
  EXPECT_THAT(Leftovers(), ElementsAre());
}

TEST_F(EndingTest, ASignalGivesItsNumberPlus128) {
  EXPECT_THAT(Execute(Script(2, "[ $PMI_RANK = 0 ] && kill -USR1 $$; exec sleep 1000")),
              FailsWith(128 + SIGUSR1, "was killed by signal 10 (SIGUSR1)"));
}

TEST_F(EndingTest, ProgramsThatCannotRunHaveTheShellsStatuses) {
  WriteNewFile(PathOf("plain"), "", 0644);
  WriteScript(PathOf("orphan"), "#!/no/such/interpreter\n");
  EXPECT_THAT(Muster({"run", "-n", "2", "no-such-program"}),
              FailsWith(127, "'no-such-program': not found"));
  EXPECT_THAT(Muster({"run", "-n", "2", "./plain"}), FailsWith(126, "Permission denied"));
  EXPECT_THAT(Muster({"run", "-n", "2", "./tmp"}), FailsWith(126, "Is a directory"));
  EXPECT_THAT(Muster({"run", "-n", "2", "./orphan"}), FailsWith(127, "interpreter"));
  EXPECT_THAT(Muster({"run", "-n", "3", "sleep", "99", ":", "-n", "3", "./orphan"}).err,
              ::testing::ContainsRegex("rank 3 on .*its interpreter is missing"));
  EXPECT_THAT(Muster({"run", "--wdir", "nowhere", "true"}),
              FailsWith(125, "/nowhere': No such file"));
}

TEST_F(EndingTest, TimeoutEndsEvenStubbornRanks) {
  EXPECT_THAT(Execute(Script(2, kStubborn, {"--timeout", "0.5", "--grace", "0.1"})),
              FailsWith(124, "timeout of 500ms"));
  EXPECT_THAT(Leftovers(), ElementsAre());
}

TEST_F(EndingTest, CtrlCReachesRanksAsSigint) {
  Process run(Script(2, "trap 'echo caught; exit 0' INT; echo up; while :; do sleep 0.05; done",
                     {"--grace", "1000"}));
  ASSERT_TRUE(run.AwaitOut("up", 2));
  kill(-run.pid(), SIGINT);
  const Outcome outcome = run.Wait();
  EXPECT_THAT(outcome, FailsWith(130, "SIGINT"));
  EXPECT_EQ(CountOf(outcome.out, "caught"), 2);
}

TEST_F(EndingTest, SigkillFollowsAfterTheGrace) {
  Process run(Script(2, kStubborn, {"--grace", "0.2"}));
  ASSERT_TRUE(run.AwaitOut("up", 2));
  run.Signal(SIGINT);
  EXPECT_THAT(run.Wait(), ExitsWith(130));
  EXPECT_THAT(Leftovers(), ElementsAre());
}

TEST_F(EndingTest, ASecondCtrlCDoesNotWaitForTheGrace) {
  Process run(Script(1, "trap 'echo caught' INT; echo up; while :; do sleep 0.05; done",
                     {"--grace", "1000"}));
  ASSERT_TRUE(run.AwaitOut("up"));
  run.Signal(SIGINT);
  ASSERT_TRUE(run.AwaitOut("caught"));
  run.Signal(SIGINT);
  EXPECT_THAT(run.Wait(), ExitsWith(130));
}

TEST_F(EndingTest, ADaemonisedGrandchildGoesWithASuccessfulJob) {
  EXPECT_THAT(
      Execute(Script(
          2, "(setsid sleep 1000 &); mkdir -p $MUSTER_JOB_DIR/a/b; chmod 0 $MUSTER_JOB_DIR/a/b")),
      Prints(""));
  EXPECT_THAT(Leftovers(), ElementsAre());
}

TEST_F(EndingTest, SigkillOfMusterLeavesNoProcessAndNoRegisteredFile) {
  const std::string file = "/dev/shm/muster-test-" + RandomHex(8);
  Process run(Script(1, std::string("(setsid sleep 1000 &); exec ") + ProgramPath("pmix_probe") +
                            " paths " + file + " " + PathOf("scratch")));
  ASSERT_TRUE(run.AwaitOut("paused"));
  ASSERT_TRUE(Exists(file));
  kill(-run.pid(), SIGKILL);
  EXPECT_TRUE(Eventually([&] { return Leftovers().empty(); }));
  EXPECT_FALSE(Exists(file));
  EXPECT_FALSE(Exists(PathOf("scratch")));
}

TEST_F(EndingTest, DeathOfOurOwnProcessesIsOurOwnFailure) {
  for (const std::string name : {"shepherd", "keeper"}) {
    Process run(Script(2, kStubborn));
    ASSERT_TRUE(run.AwaitOut("up", 2));
    kill(ProcessesNamed(name).at(0), SIGKILL);
    EXPECT_THAT(run.Wait(), FailsWith(125, "has died")) << name;
    EXPECT_TRUE(Eventually([&] { return Leftovers().empty(); })) << name;
  }
}

TEST_F(EndingTest, AbortSetsTheStatusAndShowsItsMessageOnOneLine) {
  const Outcome outcome = Execute(Probe(3, {"abort", "9", "bad\nmesh \x1b[2J"}));
  EXPECT_EQ(outcome.status, 9);
  EXPECT_THAT(
      outcome.err,
      MatchesRegex(R"(muster: rank 2 on [^ ]+ called abort with status 9: bad\\nmesh \\x1b\[2J.)"));
  EXPECT_THAT(Execute(Probe(1, {"abort", "256", ""})), ExitsWith(1));
}

TEST_F(EndingTest, LeavingWithoutFinalizeIsAFailure) {
  EXPECT_THAT(Execute(Probe(3, {"skip-finalize"})),
              FailsWith(1, "exited without calling MPI_Finalize"));
  EXPECT_THAT(Execute(Script(2, ProgramPath("pmix_probe") + " skip-finalize; sleep 1000")),
              FailsWith(1, "ended without calling MPI_Finalize"));
}

TEST_F(EndingTest, ARankThatNeverJoinsDoesNotLeaveTheOthersWaiting) {
  EXPECT_THAT(Muster({"run", "-n", "2", ProgramPath("pmix_probe"), "scopes", "collect", ":", "-n",
                      "1", "true"}),
              FailsWith(1, "exited without calling MPI_Init"));
}

TEST_F(EndingTest, AClosedReaderEndsTheJob) {
  Command command = MusterCommand({"run", "-n", "2", "yes"});
  FdPair pipe = MakePipe().value();
  command.stdout_fd = pipe.second.get();
  pipe.first.Reset();
  EXPECT_THAT(Execute(command), ExitsWith(128 + SIGPIPE));
}

TEST_F(EndingTest, AStalledReaderDoesNotDefeatTheTimeout) {
  Command command = MusterCommand({"run", "-n", "2", "--timeout", "0.5", "yes"});
  const FdPair pipe = MakePipe().value();
  command.stdout_fd = pipe.second.get();
  EXPECT_THAT(Execute(command), FailsWith(124, "its reader had stalled"));
}

}  // namespace
}  // namespace muster::test
