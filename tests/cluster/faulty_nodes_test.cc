// Nodes on which jobs cannot start, and jobs that can start nowhere.

#include <filesystem>

#include "tests/cluster/cluster.h"

namespace muster::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::Not;

class FaultyNodesTest : public Cluster {
 protected:
  // On n1, nothing is mounted at "data".
  void StartWithMissingMount() {
    std::filesystem::create_directories(PathOf("data/project"));
    StartController();
    Command hidden = AgentCommand(1);
    hidden.argv =
        Words{"unshare", "--mount", "sh", "-c", R"(mount -t tmpfs none data && exec "$@")", "-"} +
        hidden.argv;
    agents_.try_emplace(1, hidden);
    for (int host = 2; host <= kHosts; ++host) StartAgent(host);
    ASSERT_TRUE(AwaitIdleNodes(kHosts));
  }
};

TEST_F(FaultyNodesTest, ANodeWithoutAMountDrainsItselfAndNoJobIsLost) {
  StartWithMissingMount();
  constexpr int kJobs = 20;
  for (int job = 0; job < kJobs; ++job)
    ASSERT_THAT(Muster({"submit", "-n", "2", "--wdir", "data/project", "sleep", "0.1"}),
                ExitsWith(0));
  EXPECT_THAT(Muster({"wait", "1-" + std::to_string(kJobs)}), Prints(""));
  EXPECT_THAT(Muster({"nodes"}).out, ContainsRegex("n1 +up,drained[^\n]*data/project"));
  ASSERT_THAT(Muster({"resume", "n1"}), Prints(""));
  EXPECT_THAT(Muster({"nodes"}).out, Not(HasSubstr("drained")));
}

TEST_F(FaultyNodesTest, AUsersMistakesDrainNothing) {
  StartAll();
  for (int round = 0; round < 5; ++round) {
    EXPECT_THAT(Muster({"run", "-n", "1", "./no-such-program"}), ExitsWith(127));
    EXPECT_THAT(Muster({"run", "-n", "1", "--wdir", "/no/such/place", "true"}), ExitsWith(125));
    EXPECT_THAT(Muster({"run", "-n", "1", "false"}), ExitsWith(1));
  }
  EXPECT_THAT(Muster({"nodes"}).out, Not(HasSubstr("drained")));
}

TEST_F(FaultyNodesTest, AJobThatWaitsForAGpuLetsOthersPass) {
  StartController();
  Command with_gpus = AgentCommand(1, {"--slots", "8"});
  with_gpus.environment["HWLOC_XMLFILE"] = SourcePath("tests/data/four_gpus.xml");
  agents_.try_emplace(1, with_gpus);
  StartAgent(2);
  ASSERT_TRUE(AwaitIdleNodes(2));
  const Words with_gpu = {"submit", "--gpus-per-rank", "1", "-n"};
  ASSERT_THAT(Muster(with_gpu + Words{"4", "sh", "-c", "until [ -e go ]; do sleep 0.01; done"}),
              Prints("1\n"));
  ASSERT_THAT(Muster(with_gpu + Words{"1", "true"}), Prints("2\n"));
  EXPECT_THAT(Muster({"run", "-n", "2", "touch", "go"}), Prints(""));
  EXPECT_THAT(Muster({"wait", "1", "2"}), Prints(""));
}

}  // namespace
}  // namespace muster::test
