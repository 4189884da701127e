// Daemons that are stopped or cut off, for a while or for good.

#include <csignal>

#include "tests/cluster/cluster.h"

namespace muster::test {
namespace {

using PartitionTest = Cluster;

TEST_F(PartitionTest, AJobWaitsOutStoppedDaemonsAndPartitions) {
  StartAll({"--tree-width", "2"}, {"--node-timeout", "1000"});
  Process exchange(Exchange());
  ASSERT_TRUE(GoesOn(exchange));
  const auto nobody_hears = [&](const std::string& node) {
    return CountOf(Muster({"why", "1"}).out, node + ", which has") > 0;
  };

  agents_.at(2).Signal(SIGSTOP);
  EXPECT_TRUE(nobody_hears("n2"));
  agents_.at(2).Signal(SIGCONT);
  ASSERT_TRUE(GoesOn(exchange));

  Cut("n1");
  EXPECT_TRUE(nobody_hears("n1"));
  Heal("n1");
  ASSERT_TRUE(GoesOn(exchange));

  controller_->Signal(SIGSTOP);
  EXPECT_THAT(Muster({"nodes"}), FailsWith(125, "cannot reach the controller"));
  controller_->Signal(SIGCONT);
  ASSERT_TRUE(GoesOn(exchange));
  Stop(exchange);
}

TEST_F(PartitionTest, ByDefaultASilentNodeGetsNoNewJobsAndKeepsThoseItHas) {
  StartAll();
  Process exchange(Exchange());
  ASSERT_TRUE(GoesOn(exchange));
  Cut("n1");
  ASSERT_TRUE(exchange.AwaitErr("node n1 does not answer")) << exchange.err();
  EXPECT_THAT(Muster({"run", "-n", "1", "hostname"}), Prints("n2\n"));
  Heal("n1");
  ASSERT_TRUE(GoesOn(exchange));
  Stop(exchange);
}

TEST_F(PartitionTest, InputGoesOnToTheSurvivorsOfALostNode) {
  StartAll({"--keeper-grace", "0.1"}, {"--node-timeout", "3"});
  Command command = Script(2, "exec cat", {"-H", "n1,n2", "--recoverable", "--stdin", "all"});
  command.input = std::nullopt;
  Process run(command);
  run.Write("before\n");
  ASSERT_TRUE(run.AwaitOut("before", 2));
  agents_.erase(2);
  run.Write("during\n");
  ASSERT_TRUE(run.AwaitErr("node n2 was lost"));
  run.Write("after\n");
  run.CloseInput();
  EXPECT_THAT(run.Wait(), Prints("before\nbefore\nduring\nafter\n"));
}

// In a chain, n2 is the only way from the root to the others.
TEST_F(PartitionTest, ARecoverableJobGoesOnRoundALostNodeWhichEndsItsRanksWhenItReturns) {
  StartAll({"--tree-width", "1", "--max-direct-nodes", "1"}, {"--node-timeout", "3"});
  Process exchange(Exchange({"--enable-recovery"}, {"1"}));
  ASSERT_TRUE(GoesOn(exchange));
  Cut("n2");
  ASSERT_TRUE(exchange.AwaitErr(
      "node n2 was lost: its agent has been silent for 3s; the job goes on without rank 1"));
  ASSERT_TRUE(GoesOn(exchange, 3));
  EXPECT_EQ(ProcessesNamed("pmix_probe").size(), 4);

  StartController({"--node-timeout", "3"});
  Heal("n2");
  EXPECT_TRUE(Eventually([&] { return ProcessesNamed("pmix_probe").size() == 3; }));
  ASSERT_TRUE(GoesOn(exchange, 3));
  Stop(exchange, {"0", "2", "3"});
  EXPECT_TRUE(AwaitIdleNodes(kHosts));
}

// Its peers can still hear it.
TEST_F(PartitionTest, ANodeThatOnlyTheControllerHasLostIsIgnored) {
  StartAll({}, {"--node-timeout", "3"});
  Process exchange(Exchange({"--enable-recovery"}, {"2"}));
  ASSERT_TRUE(GoesOn(exchange));
  Cut("n3", "head");
  ASSERT_TRUE(exchange.AwaitErr("the job goes on without rank 2"));
  ASSERT_TRUE(GoesOn(exchange, 3));
  Stop(exchange, {"0", "1", "3"});
  Heal("n3");
  StartAgent(3);
  EXPECT_TRUE(AwaitIdleNodes(kHosts));
}

TEST_F(PartitionTest, TheSurvivorsOfALostNodeAreTold) {
  StartAll({"--keeper-grace", "0.1"}, {"--node-timeout", "3"});
  Process run(MusterCommand({"run", "-n", "4", "--map-by", "node", "--enable-recovery",
                             ProgramPath("pmix_probe"), "mourn", "3"}));
  ASSERT_TRUE(run.AwaitOut("waiting", 4));
  agents_.erase(4);
  const Outcome outcome = run.Wait();
  EXPECT_THAT(outcome, FailsWith(0, "node n4 was lost"));
  EXPECT_EQ(CountOf(outcome.out, "passed"), 3);
}

}  // namespace
}  // namespace muster::test
