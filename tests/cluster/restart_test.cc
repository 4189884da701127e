// Daemons that are killed at a chosen moment, and started again.

#include <csignal>

#include "tests/cluster/cluster.h"
#include "tests/support/service.h"

namespace muster::test {
namespace {

using ::testing::ElementsAre;

class RestartTest : public Cluster {
 protected:
  void Go() const { WriteScript(PathOf("go"), ""); }
  bool Says(const std::string& job, const std::string& text) const {
    return Eventually([&] { return CountOf(Muster({"why", job}).out, text) > 0; });
  }
  // A rank that speaks PMI by hand.
  Command Pmi(int ranks, const std::string& script) const {
    return MusterCommand(
        {"run", "-n", std::to_string(ranks), "bash", "-c",
         R"(say() { printf '%s\n' "$@" >&$PMI_FD; }; hear() { read -r a <&$PMI_FD; echo "$a"; }; await() { until [ -e $1 ]; do sleep 0.01; done; };)" +
             script});
  }
};

TEST_F(RestartTest, AnAttachedCommandResumesOutputAndInput) {
  StartAll();
  Command command = Script(1, "cat");
  command.input.reset();
  Process run(command);
  std::string all;
  for (int round = 0; round < 4; ++round) {
    std::string block;
    for (int line = 0; line < 5000; ++line) block += std::to_string(round * 5000 + line) + "\n";
    run.Write(block);
    all += block;
    if (round == 0) {
      ASSERT_TRUE(run.AwaitOut("0\n"));
    }
    round == 2 ? StartAgent(1) : StartController();
    ASSERT_TRUE(run.AwaitOut(block));
  }
  run.CloseInput();
  EXPECT_THAT(run.Wait(), Prints(all));
}

TEST_F(RestartTest, FollowersAndWaitingLookupsGoOn) {
  StartAll();
  ASSERT_THAT(Muster({"publish", "early", "bird"}), Prints(""));
  ASSERT_THAT(Muster({"submit", "-n", "1", "sh", "-c", kUntilGo}), Prints("1\n"));
  Process attach(MusterCommand({"attach", "1"}));
  Process rank(Probe(1, {"await-name", "late"}));
  ASSERT_TRUE(attach.AwaitOut("up") && Says("2", "for the name 'late'"));
  StartController();
  Go();
  EXPECT_THAT(attach.Wait(), Prints("up\ndone\n"));
  EXPECT_THAT(Muster({"lookup", "early"}), Prints("bird\n"));
  ASSERT_THAT(Muster({"publish", "late", "owl"}), Prints(""));
  EXPECT_THAT(rank.Wait(), Prints("owl\npassed\n"));
}

// OpenPMIx's client gives up waiting for the answer, and exits.
TEST_F(RestartTest, RanksBehindAGatewayMayFinalizeWhileTheirAgentIsAway) {
  StartAll();
  Process run(MusterCommand(
      {"run", "-n", "2", "--pmi", "openpmix", ProgramPath("pmix_probe"), "pause", "go"}));
  ASSERT_TRUE(run.AwaitOut("paused", 2));
  agents_.erase(1);
  Go();
  ASSERT_TRUE(Eventually([&] { return ProcessesNamed("pmix_probe").empty(); }));
  StartAgent(1);
  EXPECT_THAT(run.Wait(), Prints("paused\npaused\npassed\npassed\n"));
}

TEST_F(RestartTest, AHalfLaunchedJobGoesOnAndNoRankStartsTwice) {
  StartAll();
  agents_.at(3).Signal(SIGSTOP);
  ASSERT_THAT(Muster({"submit", "-n", "8", "sh", "-c", "echo $PMI_RANK >>started"}), Prints("1\n"));
  ASSERT_TRUE(
      Eventually([&] { return Lines(ReadFile(PathOf("started")).value_or("")).size() == 6; }));
  controller_.reset();
  for (const int host : {1, 3}) StartAgent(host);
  StartController();
  EXPECT_THAT(Muster({"wait", "1"}), Prints(""));
  EXPECT_THAT(SortedLines(*ReadFile(PathOf("started"))),
              ElementsAre("0", "1", "2", "3", "4", "5", "6", "7"));
}

TEST_F(RestartTest, AnAbortThatNoDaemonHasOutlivedIsReported) {
  StartAll();
  Process run(Pmi(4,
                  "echo up; [ $PMI_RANK = 1 ] || exec sleep 1000; trap 'touch told' TERM; await "
                  "go; say 'cmd=abort exitcode=9'; await told"));
  ASSERT_TRUE(run.AwaitOut("up", 4));
  controller_.reset();
  Go();
  ASSERT_TRUE(Eventually([&] { return Exists(PathOf("told")); }));
  StartAgent(1);
  StartController();
  EXPECT_THAT(run.Wait(), FailsWith(9, "rank 1 on n1 called abort with status 9"));
}

TEST_F(RestartTest, AnOutageLongerThanEveryTimeoutKillsNoJob) {
  const Words controller = {"--node-timeout", "5"};
  StartAll({"--keeper-grace", "1"}, controller);
  Process exchange(Exchange());
  ASSERT_TRUE(GoesOn(exchange));
  controller_.reset();
  ASSERT_TRUE(exchange.AwaitErr("trying on"));
  StartController(controller);
  EXPECT_TRUE(GoesOn(exchange));
  Stop(exchange);
}

TEST_F(RestartTest, AnUpgradeOfEachDaemonInTurnLeavesAJobRunning) {
  OpenToUsers();
  StartAll({"--tree-width", "1"});
  Process exchange(Exchange());
  ASSERT_TRUE(GoesOn(exchange));
  // As a package manager does, it puts new files in the place of those in use.
  ASSERT_THAT(Execute(Inside({"sh", "-c", "cp -r opt new && rm -r opt && mv new opt"})),
              Prints(""));
  for (int host = 0; host <= kHosts; ++host) {
    Process& daemon = host == 0 ? *controller_ : agents_.at(host);
    daemon.Signal(SIGTERM);
    ASSERT_THAT(daemon.Wait(), ExitsWith(0));
    host == 0 ? StartController() : StartAgent(host, {"--tree-width", "1"});
    ASSERT_TRUE(GoesOn(exchange));
  }
  Stop(exchange);
  EXPECT_THAT(Execute(Script(8, "true")), Prints(""));
}

TEST_F(RestartTest, APmiBarrierThatAnotherThreadHasOvertakenIsStillAnswered) {
  StartAll();
  Process run(Pmi(2,
                  "if [ $PMI_RANK = 0 ]; then say 'cmd=barrier_in group=WORLD:7' cmd=get_appnum; "
                  "hear; else await go; say 'cmd=barrier_in group=WORLD:7'; fi; hear"));
  ASSERT_TRUE(run.AwaitOut("cmd=appnum"));
  StartAgent(1);
  Go();
  const Outcome outcome = run.Wait();
  EXPECT_EQ(CountOf(outcome.out, "cmd=barrier_out rc=0"), 2) << outcome;
  EXPECT_EQ(CountOf(outcome.out, "cmd=appnum"), 1);
}

TEST_F(RestartTest, APmiSpawnKeepsTheBlocksThatAnEarlierAgentHadTaken) {
  StartAll();
  Process run(Pmi(
      1,
      R"(block() { say mcmd=spawn nprocs=1 execname=echo totspawns=2 spawnssofar=$1 argcnt=1 arg1=child$1 endcmd; };
      block 1; say cmd=get_appnum; hear; await go; block 2; hear)"));
  ASSERT_TRUE(run.AwaitOut("cmd=appnum"));
  StartAgent(1);
  Go();
  EXPECT_THAT(SortedLines(run.Wait().out), ElementsAre("child1", "child2", HasSubstr("cmd=appnum"),
                                                       HasSubstr("cmd=spawn_result rc=0")));
}

TEST_F(RestartTest, DataOfAJobOnOtherNodesIsStillThere) {
  StartAll();
  const std::string meet = "exec " + ProgramPath("pmix_probe") + " meet ${PMIX_NAMESPACE%@*}@";
  Process first(Script(2, meet + "2"));
  ASSERT_TRUE(first.AwaitOut("asking", 2));
  Process second(Script(2, "echo up; until [ -e go ]; do sleep 0.01; done; " + meet + "1"));
  ASSERT_TRUE(second.AwaitOut("up", 2) && Says("1", "for the key"));
  StartAgent(1);
  Go();
  EXPECT_EQ(CountOf(first.Wait().out, "passed"), 2);
  EXPECT_EQ(CountOf(second.Wait().out, "passed"), 2);
}

}  // namespace
}  // namespace muster::test
