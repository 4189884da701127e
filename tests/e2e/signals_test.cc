// Each signal reaches each rank once and in order, whatever happens to the daemons meanwhile.

#include <csignal>
#include <thread>

#include "tests/support/small_cluster.h"

namespace muster::test {
namespace {

constexpr const char* kCountSignals =
    "trap 'echo usr1' USR1; trap 'echo usr2' USR2; echo $$; until [ -e go ]; do sleep 0.01; done";

bool IsStopped(pid_t pid) { return StatusField(pid, "State").starts_with('T'); }

using JobControlTest = Sandbox;

TEST_F(JobControlTest, NoPauseBetweenStopAndContinueLeavesAnythingStopped) {
  Process run(Script(1, kCountSignals));
  ASSERT_TRUE(run.AwaitOut("\n"));
  // The command stops itself some 50 ms after its ranks.
  for (int round = 1; round <= 120; ++round) {
    run.Signal(SIGTSTP);
    std::this_thread::sleep_for(
        std::chrono::microseconds(round < 60 ? round * 5 : 45'000 + round * 80));
    run.Signal(SIGCONT);
    run.Signal(SIGUSR1);
    ASSERT_TRUE(run.AwaitOut("usr1", round)) << round;
  }
  WriteScript(PathOf("go"), "");
  EXPECT_THAT(run.Wait(), ExitsWith(0));
}

TEST_F(JobControlTest, ACommandWithoutAShellAboveItStopsToo) {
  Command command = Script(1, kCountSignals);
  command.argv = Words{"setsid", "--wait"} + command.argv;
  Process run(command);
  ASSERT_TRUE(run.AwaitOut("\n"));
  const pid_t muster = ProcessesNamed("muster").at(0);
  kill(muster, SIGTSTP);
  ASSERT_TRUE(Eventually([&] { return IsStopped(muster); }));
  kill(muster, SIGCONT);
  WriteScript(PathOf("go"), "");
  EXPECT_THAT(run.Wait(), ExitsWith(0));
}

using SignalDeliveryTest = SmallCluster;

TEST_F(SignalDeliveryTest, SignalsWaitForAnAgentAndOutliveAController) {
  Start("state");
  const std::string job = Submit(kCountSignals);
  ASSERT_TRUE(Eventually([&] { return !Muster({"logs", job}).out.empty(); }));
  const pid_t rank = std::stoi(Muster({"logs", job}).out);
  ASSERT_THAT(Muster({"kill", "-s", "STOP", job}), Prints(""));
  ASSERT_TRUE(Eventually([&] { return IsStopped(rank); }));
  agent_.reset();
  for (const char* signal : {"USR1", "CONT"})
    ASSERT_THAT(Muster({"kill", "-s", signal, job}), Prints(""));
  Start("state");
  ASSERT_TRUE(Eventually([&] { return CountOf(Muster({"logs", job}).out, "usr1") > 0; }));
  StartAgent();
  ASSERT_THAT(Muster({"kill", "-s", "USR2", job}), Prints(""));
  ASSERT_TRUE(Eventually([&] { return CountOf(Muster({"logs", job}).out, "usr2") > 0; }));
  WriteScript(PathOf("go"), "");
  EXPECT_THAT(Muster({"attach", job}), Prints(std::to_string(rank) + "\nusr1\nusr2\n"));
}

TEST_F(SignalDeliveryTest, TheUserIsToldOfASignalThatNoRankGets) {
  StartController("state");
  Process run(Script(1, "true", {"--wait-for-nodes", "90"}));
  ASSERT_TRUE(run.AwaitErr("is waiting"));
  run.Signal(SIGUSR1);
  EXPECT_TRUE(run.AwaitErr("(SIGUSR1) was not passed on"));
  StartAgent();
  EXPECT_THAT(run.Wait(), ExitsWith(0));
}

}  // namespace
}  // namespace muster::test
