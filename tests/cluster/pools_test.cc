// A pool of the chart, without Kubernetes: each host is a pod that is replaced under its name.

#include <csignal>
#include <filesystem>

#include "tests/cluster/cluster.h"

namespace muster::test {
namespace {

class PoolTest : public Cluster {
 protected:
  // Host 1 has the pod p-0.
  void StartPod(int host, const std::string& image = "old") {
    StartAgent(host, {"--name", "p-" + std::to_string(host - 1), "--label", "pool=p", "--label",
                      "image=" + image});
  }

  void StartAutoscaled(const std::string& image, const Words& options = {}) {
    StartController(Words{"--metrics", "127.0.0.1:7002", "--pool",
                          "name=p,group=p,max-nodes=3,slots=2,label=image=" + image} +
                    options);
  }

  std::string Submit(const Words& arguments) const {
    const Outcome outcome = Muster(Words{"submit"} + arguments);
    EXPECT_THAT(outcome, ExitsWith(0));
    return outcome.out.substr(0, outcome.out.find('\n'));
  }

  [[nodiscard]] bool AwaitNodes(const std::string& pattern) const {
    return Eventually([&] { return Value(Muster({"nodes"}).out, ContainsRegex(pattern)); });
  }

  [[nodiscard]] bool AwaitWanted(int pods) const {
    const std::string line =
        R"(muster_pool_wanted_nodes{group="p",pool="p"} )" + std::to_string(pods) + "\n";
    return Eventually([&] {
      return Value(Execute(Inside({"curl", "-s", "http://127.0.0.1:7002/metrics"})).out,
                   HasSubstr(line));
    });
  }
};

TEST_F(PoolTest, AQueuedJobOutlastsAnUpgradeOfTheImage) {
  StartController();
  StartPod(1);
  StartPod(2);
  ASSERT_TRUE(AwaitIdleNodes(2));
  const std::string job = Submit({"--hold", "-n", "4", "true"});
  StartPod(2, "new");
  ASSERT_TRUE(AwaitNodes("image=new"));
  EXPECT_THAT(Muster({"release", job}), ExitsWith(0));
  EXPECT_TRUE(Eventually([&] { return Value(Muster({"ps", job}).out, HasSubstr("one image")); }));
  StartPod(1, "new");
  EXPECT_THAT(Muster({"wait", job}), ExitsWith(0));
}

TEST_F(PoolTest, DuringAnUpgradeAJobMayNeedEveryPodThatCanCome) {
  StartAutoscaled("new");
  StartPod(1);
  ASSERT_TRUE(AwaitIdleNodes(1));
  const std::string job = Submit({"-n", "6", "true"});
  EXPECT_TRUE(AwaitWanted(3));
  for (const int host : {3, 2, 1}) StartPod(host, "new");
  EXPECT_THAT(Muster({"wait", job}), ExitsWith(0));
}

TEST_F(PoolTest, ItGrowsPastAPodThatAnUpgradeHasNotReached) {
  StartAutoscaled("new");
  StartPod(1);
  ASSERT_TRUE(AwaitIdleNodes(1));
  const std::string job = Submit({"-n", "4", "true"});
  EXPECT_TRUE(AwaitWanted(3));
  for (const int host : {2, 3}) StartPod(host, "new");
  EXPECT_THAT(Muster({"wait", job}), ExitsWith(0));
}

TEST_F(PoolTest, ItGrowsPastAPodWhoseMachineIsDown) {
  StartAutoscaled("old", {"--node-timeout", "3"});
  StartPod(1);
  ASSERT_TRUE(AwaitIdleNodes(1));
  agents_.at(1).Signal(SIGKILL);
  ASSERT_TRUE(AwaitNodes("p-0 +lost"));
  EXPECT_TRUE(AwaitWanted(0));
  const std::string job = Submit({"-n", "2", "true"});
  EXPECT_TRUE(AwaitWanted(2));
  StartPod(2);
  EXPECT_THAT(Muster({"wait", job}), ExitsWith(0));
  StartPod(1);
  EXPECT_TRUE(AwaitIdleNodes(2));
}

TEST_F(PoolTest, APodThatHasDrainedItselfIsReplacedByOneThatWorks) {
  StartController();
  Command broken = AgentCommand(1, {"--name", "p-0", "--label", "pool=p"});
  std::filesystem::create_directory(PathOf("gone"));
  broken.environment["TMPDIR"] = PathOf("gone");
  agents_.try_emplace(1, broken);
  ASSERT_TRUE(AwaitIdleNodes(1));
  std::filesystem::remove_all(PathOf("gone"));
  WriteScript(PathOf("gone"), "");
  const std::string job = Submit({"-n", "1", "true"});
  ASSERT_TRUE(AwaitNodes("up,drained"));
  kill(ProcessesNamed("keeper").at(0), SIGKILL);
  agents_.at(1).Wait();
  StartPod(1);
  EXPECT_THAT(Muster({"wait", job}), ExitsWith(0));
}

}  // namespace
}  // namespace muster::test
