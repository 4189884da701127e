// Spawn, connect, sessions and fault tolerance with real MPI libraries, on one host.

#include "tests/support/dynamic_mpi.h"

#include <csignal>
#include <filesystem>
#include <iomanip>
#include <sstream>

#include "tests/support/service.h"

namespace muster::test {
namespace {

class DynamicMpiTest : public DynamicMpi<Service> {
 protected:
  void SetUp() override {
    MUSTER_REQUIRE(Exists(Program()), GetParam() + " is not installed; see scripts/install-deps");
    UseInterface("lo");
    Service::SetUp();
  }
};

INSTANTIATE_TEST_SUITE_P(Stacks, DynamicMpiTest, SpawningStacks(), ParameterAsName());

TEST_P(DynamicMpiTest, SpawnsInEveryWay) { ExpectSpawningWorks(); }
TEST_P(DynamicMpiTest, TwoLaunchesMeetByName) { ExpectTwoLaunchesMeet(); }

TEST_P(DynamicMpiTest, SpawnsWithoutAService) {
  ASSERT_THAT(Muster({"down"}), Prints(""));
  ExpectLines(1, "grandchildren", {"merged 3", "top merged 2"});
}

TEST_P(DynamicMpiTest, SpawnsFromBehindAWrapper) { ExpectLines(2, "merge", {"merged 4"}, {"env"}); }

TEST_P(DynamicMpiTest, AMissingProgramIsAnErrorToTheCaller) {
  const Outcome outcome = Execute(Scenario(1, {"missing"}));
  EXPECT_THAT(outcome, Prints("refused\n"));
  EXPECT_THAT(outcome.err, HasSubstr("cannot run 'no-such-program'"));
}

TEST_P(DynamicMpiTest, AChildThatNeverCallsInitIsNamed) {
  EXPECT_THAT(Execute(Scenario(1, {"deserted"})), FailsWith(1, "exited without calling MPI_Init"));
}

TEST_P(DynamicMpiTest, RestartsOfRanksThatMeetAreRefused) {
  EXPECT_THAT(Execute(Scenario(2, {"crash"}, {"--max-restarts", "1"})),
              FailsWith(2, "leave out --max-restarts"));
}

TEST_P(DynamicMpiTest, AConnectedChildTakesItsParentDown) {
  EXPECT_THAT(Execute(Scenario(1, {"crash-while-connected"})),
              FailsWith(137, "in connected job 2, rank 0"));
}

TEST_P(DynamicMpiTest, AChildThatHasDisconnectedOnlyGivesTheStatus) {
  Process run(Scenario(1, {"crash-after-disconnect"}));
  ASSERT_TRUE(run.AwaitErr("spawned job 2 failed")) << run.err();
  Go();
  const Outcome outcome = run.Wait();
  EXPECT_EQ(outcome.out, "survived\n");
  EXPECT_THAT(outcome, FailsWith(GetParam().starts_with("mpich") ? 9 : 137, "in spawned job 2"));
}

class OpenMpi5Test : public DynamicMpiTest {};
INSTANTIATE_TEST_SUITE_P(Stacks, OpenMpi5Test, ::testing::Values("openmpi5"), ParameterAsName());

TEST_P(OpenMpi5Test, ShrinksAndSpawnsAReplacement) { ExpectRecovery(4); }

class MpiSessionsTest : public DynamicMpiTest {};
INSTANTIATE_TEST_SUITE_P(Stacks, MpiSessionsTest, ::testing::Values("openmpi5", "mpich5"),
                         ParameterAsName());

TEST_P(MpiSessionsTest, OpenTwiceInOneProcess) {
  ExpectLines(3, "sessions", Words(6, "session of 3"));
}

class OpenMpiIdTest : public DynamicMpiTest {
 protected:
  // Spares the test the jobs that lie between. Its namespaces are then "muster-0@ID".
  void RestartWithNextJob(uint32_t id) const {
    kill(ProcessesNamed("muster").at(0), SIGTERM);
    ASSERT_TRUE(Eventually([&] { return ProcessesNamed("muster").empty(); }));
    // In a ClusterRecord, as in any message, a field that comes again replaces the first.
    const std::string fields = "x'0a013010" + Varint(id) + "'";
    ASSERT_THAT(SqlIn("home/" + NodeName(), "UPDATE entries SET value = CAST(value || " + fields +
                                                " AS BLOB) WHERE key = CAST('cluster' AS BLOB)"),
                Prints(""));
    ASSERT_THAT(Muster({"up", "--slots", "4"}), Prints(""));
  }

  // In hexadecimal.
  static std::string Varint(uint32_t number) {
    std::ostringstream digits;
    for (; number > 0; number >>= 7)
      digits << std::hex << std::setw(2) << std::setfill('0')
             << (number & 127) + (number > 127 ? 128 : 0);
    return digits.str();
  }
};
INSTANTIATE_TEST_SUITE_P(Stacks, OpenMpiIdTest, ::testing::Values("openmpi4", "openmpi5"),
                         ParameterAsName());

TEST_P(OpenMpiIdTest, AnIdThatItWouldMistakeForThatOfALiveJobIsPassedOver) {
  // Open MPI 4 hashes these two namespaces alike, and Open MPI 5 keeps 16 bits of the number.
  constexpr uint32_t kFirst = 22886;
  const uint32_t twin = GetParam() == "openmpi4" ? 66262 : kFirst + 65536;
  ASSERT_THAT(Execute(Script(1, "true")), Prints(""));
  RestartWithNextJob(kFirst);
  ASSERT_THAT(Muster({"submit", "-n", "2", Program(), "server"}), ExitsWith(0));
  // A port begins with the id that the library has made.
  const uint64_t its_id = std::stoul(Muster({"lookup", "--wait", "ocean"}).out);
  EXPECT_TRUE(GetParam() == "openmpi4" ? its_id == 682392200 : its_id % 65536 == kFirst) << its_id;
  RestartWithNextJob(twin);
  EXPECT_THAT(Muster({"submit", "-n", "2", Program(), "client"}),
              Prints(std::to_string(twin + 1) + "\n"));
  EXPECT_THAT(Muster({"attach", std::to_string(kFirst)}), Prints("met 4\n"));
}

class OpenMpi4Test : public DynamicMpiTest {
 protected:
  struct Usage {
    size_t descriptors = 0;
    size_t resident_kib = 0;
  };

  Usage UsageOfDaemons() const {
    Usage usage;
    for (const char* name : {"muster", "keeper"}) {
      for (const pid_t pid : ProcessesNamed(name)) {
        usage.resident_kib += std::stoul(StatusField(pid, "RssAnon"));
        usage.descriptors += std::distance(
            std::filesystem::directory_iterator("/proc/" + std::to_string(pid) + "/fd"), {});
      }
    }
    return usage;
  }
};
INSTANTIATE_TEST_SUITE_P(Stacks, OpenMpi4Test, ::testing::Values("openmpi4"), ParameterAsName());

TEST_P(OpenMpi4Test, FiveHundredRoundsLeaveDescriptorsAndMemoryFlat) {
  Command command = Scenario(1, {"rounds", "500", "pause"});
  command.input.reset();
  Process run(command);
  std::vector<Usage> usage;
  for (int rounds = 100; rounds <= 500; rounds += 100) {
    ASSERT_TRUE(run.AwaitOut("after " + std::to_string(rounds))) << run.err();
    ASSERT_TRUE(Eventually([&] { return ProcessesNamed("shepherd").size() == 1; }));
    usage.push_back(UsageOfDaemons());
    run.Write("\n");
  }
  EXPECT_THAT(run.Wait(), ExitsWith(0));
  EXPECT_LE(usage.back().descriptors, usage.front().descriptors + 2);
  // SQLite's cache of pages fills meanwhile, and holds 2 MiB.
  EXPECT_LE(usage.back().resident_kib, usage.front().resident_kib + 3072);
}

TEST_P(OpenMpi4Test, AnMpi4pyPoolOpensThreeTimesInExactlyEnoughSlots) {
  MUSTER_REQUIRE(Exists("/usr/lib/python3/dist-packages/mpi4py"),
                 "python3-mpi4py is not installed");
  WriteScript(PathOf("pool.py"), R"(
from mpi4py.futures import MPIPoolExecutor
if __name__ == "__main__":
    for _ in range(3):
        with MPIPoolExecutor() as pool:
            print(sum(pool.map(abs, range(10))), pool._pool.size)
)");
  EXPECT_THAT(Muster({"run", "-n", "1", "/usr/bin/python3", "pool.py"}),
              Prints("45 3\n45 3\n45 3\n"));
}

}  // namespace
}  // namespace muster::test
