// Fence and modex between nodes.

#include <csignal>

#include "common/base/posix.h"
#include "tests/cluster/cluster.h"

namespace muster::test {
namespace {

// The agents' options for each way in which data can travel.
const std::map<std::string, Words>& Modes() {
  static const std::map<std::string, Words> modes = {
      {"Collected", {}},
      {"Direct", {"--modex-cutoff", "0"}},
      {"AlongAChain", {"--modex-cutoff", "0", "--tree-width", "1", "--max-direct-nodes", "0"}},
  };
  return modes;
}

class ClusterExchangeTest : public Cluster, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    Cluster::SetUp();
    if (!IsSkipped() && !HasFailure()) StartAll(Modes().at(GetParam()));
  }

  void ExpectOneWorld(const std::string& stack) {
    MUSTER_REQUIRE(Exists(ProgramPath("allreduce-" + stack)), stack + " is not installed");
    // Each host thinks that it has the cores to itself.
    environment_["OMPI_MCA_mpi_yield_when_idle"] = "1";
    const Outcome outcome = Muster({"run", "-n", "8", ProgramPath("allreduce-" + stack)});
    EXPECT_THAT(outcome, ExitsWith(0));
    EXPECT_EQ(SortedLines(outcome.out), AllreduceLines(8, 2));
  }
};

INSTANTIATE_TEST_SUITE_P(Modes, ClusterExchangeTest,
                         ::testing::Values("Collected", "Direct", "AlongAChain"),
                         ParameterAsName());

TEST_P(ClusterExchangeTest, AKeyIsFoundWithoutItsOwnersRank) { ExpectProbePasses(5, {"any-rank"}); }

TEST_P(ClusterExchangeTest, OpenMpi4) { ExpectOneWorld("openmpi4"); }
TEST_P(ClusterExchangeTest, OpenMpi4WithItsOwnPmix) { ExpectOneWorld("openmpi416"); }
TEST_P(ClusterExchangeTest, OpenMpi5) { ExpectOneWorld("openmpi5"); }
TEST_P(ClusterExchangeTest, Mpich5) { ExpectOneWorld("mpich5"); }

TEST_P(ClusterExchangeTest, PutFenceAndGetBehaveAsOnOneNode) {
  for (const std::string mapped : {"1", "0"}) {
    environment_["MUSTER_SHARED_MEMORY"] = mapped;
    for (const Words& scenario : std::vector<Words>{{"wire-up", "collect", "256", "4"},
                                                    {"wire-up", "direct", "256", "4"},
                                                    {"scopes", "collect"},
                                                    {"scopes", "direct"},
                                                    {"subsets"},
                                                    {"many-fences"},
                                                    {"threads"},
                                                    {"facts"}}) {
      SCOPED_TRACE(scenario[0] + ", mapped " + mapped);
      ExpectProbePasses(7, scenario);
    }
  }
}

TEST_P(ClusterExchangeTest, NothingWaitsForEver) {
  for (const std::string scenario : {"waits", "departed", "fence-timeout"}) {
    SCOPED_TRACE(scenario);
    ExpectProbePasses(7, {scenario});
  }
}

class ClusterTrafficTest : public Cluster {
 protected:
  // What the head, where only the controller and the commands are, has taken from the network.
  static uint64_t BytesReceivedByHead() {
    return std::stoull(ReadFile("/sys/class/net/switch/statistics/rx_bytes").value());
  }

  static uint64_t BytesSentTo(int host) {
    return std::stoull(
        ReadFile("/sys/class/net/to-n" + std::to_string(host) + "/statistics/tx_bytes").value());
  }
};

TEST_F(ClusterTrafficTest, A64MibFenceAndItsDirectTwinBypassTheController) {
  StartAll();
  for (const std::string mode : {"collect", "direct"}) {
    const uint64_t head_before = BytesReceivedByHead();
    const uint64_t node_before = BytesSentTo(4);
    ExpectProbePasses(8, {"wire-up", mode, std::to_string(8 << 20), "1"});
    EXPECT_LT(BytesReceivedByHead() - head_before, 64 << 10) << mode;
    // The node's two ranks share one copy of each other rank's 8 MiB.
    EXPECT_GT(BytesSentTo(4) - node_before, 48 << 20) << mode;
    EXPECT_LT(BytesSentTo(4) - node_before, 72 << 20) << mode;
  }
}

TEST_F(ClusterTrafficTest, WhatANodeIsSentForALaunchDoesNotGrowWithTheOthersRanks) {
  // Each node gets its whole launch, and then starts no process.
  const auto bytes_for = [&](int ranks, const std::string& map_by) {
    const uint64_t before = BytesSentTo(1);
    EXPECT_THAT(Muster({"run", "-n", std::to_string(ranks), "--oversubscribe", "--map-by", map_by,
                        "--wdir", "/missing", "true"})
                    .err,
                ::testing::ContainsRegex("rank [0-9]+ on n[0-9]+: "));
    EXPECT_TRUE(AwaitIdleNodes(agents_.size()));
    return BytesSentTo(1) - before;
  };
  StartAll();
  const uint64_t for_one_rank = bytes_for(1, "slot");
  const uint64_t in_rounds = bytes_for(16'000, "node");
  for (int more = kHosts + 1; more <= 16; ++more) {
    const std::string name = "n" + std::to_string(more);
    agents_.try_emplace(more, AgentCommand(5, {"--name", name, "--run-dir", "run/" + name}));
  }
  ASSERT_TRUE(AwaitIdleNodes(16));
  // Enough for heartbeats, and not for a bit of each further rank.
  constexpr uint64_t kSlackBytes = 5000;
  EXPECT_LT(bytes_for(64'000, "slot"), for_one_rank + kSlackBytes);
  EXPECT_LT(bytes_for(64'000, "node"), in_rounds + kSlackBytes);
}

TEST_F(ClusterTrafficTest, AFullTableOfWaitsRefusesOnlyTheExcess) {
  StartAll();
  ExpectProbePasses(3, {"flood"});
}

TEST_F(ClusterTrafficTest, RapidFencesNeverPassEarlyThoughTheAgentIsKilled) {
  StartAll({"--slots", "5"});
  Process run(Probe(5, {"rapid-fences"}));
  for (const std::string round : {"100", "400", "700"}) {
    ASSERT_TRUE(run.AwaitErr("after " + round)) << run.err();
    StartAgent(1, {"--slots", "5"});
  }
  EXPECT_EQ(CountOf(run.Wait().out, "passed"), 5);
}

TEST_F(ClusterTrafficTest, AJobWiresUpWhileTheControllerIsStopped) {
  StartAll({}, {"--node-timeout", "1000"});
  const std::string probe = ProgramPath("pmix_probe");
  Process run(Script(8, "echo up; until [ -e go ]; do sleep 0.01; done;" + probe +
                            " scopes collect && " + probe +
                            " scopes direct && touch done$PMI_RANK"));
  ASSERT_TRUE(run.AwaitOut("up", 8));
  controller_->Signal(SIGSTOP);
  WriteNewFile(PathOf("go"), "", 0600);
  for (int rank = 0; rank < 8; ++rank)
    EXPECT_TRUE(Eventually([&] { return Exists(PathOf("done" + std::to_string(rank))); }));
  controller_->Signal(SIGCONT);
  EXPECT_THAT(run.Wait(), ExitsWith(0));
}

TEST_F(ClusterTrafficTest, TwoJobsFenceAtOnceOnTheSameNodes) {
  StartAll();
  const Command command =
      MusterCommand({"run", "-n", "8", "--oversubscribe", ProgramPath("pmix_probe"), "wire-up",
                     "collect", "512", "100"});
  Process first(command);
  Process second(command);
  EXPECT_EQ(Lines(first.Wait().out), Words(8, "passed"));
  EXPECT_EQ(Lines(second.Wait().out), Words(8, "passed"));
}

TEST_F(ClusterTrafficTest, JobsOnDifferentNodesGetFromAndFenceWithEachOther) {
  StartAll();
  const std::string meet = ProgramPath("pmix_probe") + " meet ${PMIX_NAMESPACE%@*}@";
  Process first(Script(3, meet + "2"));
  ASSERT_TRUE(first.AwaitOut("asking", 3));
  EXPECT_EQ(CountOf(Execute(Script(5, meet + "1")).out, "passed"), 5);
  EXPECT_EQ(CountOf(first.Wait().out, "passed"), 3);
}

TEST_F(ClusterTrafficTest, ARankThatNeverJoinsIsFoundOnAnotherNode) {
  StartAll();
  const Outcome outcome = Muster(
      {"run", "-n", "6", ProgramPath("pmix_probe"), "scopes", "collect", ":", "-n", "2", "true"});
  EXPECT_THAT(outcome, FailsWith(1, "on n4 exited without calling MPI_Init"));
  EXPECT_EQ(CountOf(outcome.err, "a fence cannot complete"), 0) << outcome;
}

TEST_F(ClusterTrafficTest, AFenceSurvivesItsLinksBeingCut) {
  StartAll();
  Process run(Probe(8, {"wire-up", "collect", "64", "2", "go"}));
  ASSERT_TRUE(run.AwaitOut("paused"));
  // Resets whatever n1, the root of the tree, next sends to another agent or gets from one.
  const auto on_n1 = [&](const std::string& rules) {
    return Execute(Inside({"on-host", "n1", "nft", rules}));
  };
  ASSERT_THAT(
      on_n1(
          "add table ip cut; add chain ip cut in { type filter hook input priority 0; };"
          "add rule ip cut in ip saddr 10.77.0.2-10.77.0.4 tcp flags != rst reject with tcp reset"),
      Prints(""));
  WriteNewFile(PathOf("go"), "", 0600);
  ASSERT_TRUE(agents_.at(4).AwaitErr("no link to n1"));
  ASSERT_THAT(on_n1("delete table ip cut"), Prints(""));
  EXPECT_EQ(CountOf(run.Wait().out, "passed"), 8);
}

}  // namespace
}  // namespace muster::test
