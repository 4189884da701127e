// What a job does about processes that its ranks have started, and what it leaves when it is
// killed.

#include <csignal>

#include "tests/support/service.h"

namespace muster::test {
namespace {

using ::testing::AllOf;

class DescendantsTest : public Sandbox {
 protected:
  Command Bash(const std::string& script, const Words& options = {}) const {
    return MusterCommand(Words{"run", "-n", "1"} + options + Words{"bash", "-c", script});
  }

  // Kills all of Muster's processes at once, as a test runner's timeout does. Returns the job's
  // directory in /dev/shm.
  std::string KillJobWithItsKeepers() const {
    Process run(
        Bash("touch $MUSTER_JOB_DIR/file; echo /dev/shm/${MUSTER_JOB_DIR##*/}-shm; "
             "setsid sleep 1000 & wait"));
    EXPECT_TRUE(run.AwaitOut("\n") && Eventually([&] { return !ProcessesNamed("sleep").empty(); }));
    const std::vector<pid_t> all = {run.pid(), ProcessesNamed("keeper").at(0),
                                    ProcessesNamed("shepherd").at(0)};
    for (const int signal : {SIGSTOP, SIGKILL}) {
      for (const pid_t pid : all) kill(pid, signal);
    }
    return Lines(run.Wait().out).at(0);
  }
};

TEST_F(DescendantsTest, AFilterIsWaitedForAndNamed) {
  Process run(Bash("seq 1000 > >(until [ -e go ]; do sleep 0.1; done; gzip >out.gz)"));
  ASSERT_TRUE(run.AwaitErr("bash (pid ")) << run.err();
  WriteScript(PathOf("go"), "");
  EXPECT_THAT(run.Wait(), ExitsWith(0));
  EXPECT_THAT(Execute(Inside({"sh", "-c", "zcat out.gz | tail -1"})), Prints("1000\n"));
}

TEST_F(DescendantsTest, AFilterOfStderrAndAWriterOfStdoutFinish) {
  EXPECT_THAT(Execute(Bash("exec 2> >(sleep 1; sort >log); echo b >&2; echo a >&2")), Prints(""));
  EXPECT_EQ(ReadFile(PathOf("log")), "a\nb\n");
  EXPECT_THAT(Execute(Bash("(sleep 1; echo late) &")), Prints("late\n"));
}

TEST_F(DescendantsTest, ADaemonIsKilledAndNamed) {
  const std::string until_it_runs = " & until [ $(cat /proc/$!/comm) = sleep ]; do :; done";
  for (const std::string daemon : {"setsid sleep 1000", "sleep 1000 >/dev/null 2>&1"}) {
    EXPECT_THAT(
        Execute(Bash(daemon + until_it_runs)),
        AllOf(FailsWith(0, "killed what the ranks had left running"), FailsWith(0, "sleep")));
  }
}

TEST_F(DescendantsTest, AnIdleProcessThatHoldsTheOutputDoesNotHangTheJob) {
  EXPECT_THAT(Execute(Bash("sleep 1000 &")), FailsWith(0, "left running: sleep (pid "));
}

TEST_F(DescendantsTest, AChildThatStopsBeforeItsExecDoesNotKeepTheJobFromEnding) {
  environment_["LSAN_OPTIONS"] = "detect_leaks=0";  // It cannot work under strace.
  const Words stopping = {"strace", "-fqqo/dev/null", "-einject=setpgid:signal=STOP"};
  EXPECT_THAT(Execute(Inside(stopping + Words{MusterPath(), "run", "-n", "2", "--timeout", "1",
                                              "sleep", "1000"})),
              ExitsWith(124));
}

TEST_F(DescendantsTest, TheNextLaunchClearsAwayAJobThatWasKilledWithItsKeepers) {
  const std::string memory = KillJobWithItsKeepers();
  EXPECT_THAT(Execute(Bash("true")), Prints(""));
  EXPECT_TRUE(Eventually([&] { return Leftovers().empty() && !Exists(memory); }));
}

TEST_F(DescendantsTest, RanksDoNotOutliveBothTheirKeepers) {
  Process run(Bash("setsid sleep 1000 & echo up; wait"));
  ASSERT_TRUE(run.AwaitOut("up") && Eventually([&] { return !ProcessesNamed("sleep").empty(); }));
  const std::vector<pid_t> both = {ProcessesNamed("keeper").at(0),
                                   ProcessesNamed("shepherd").at(0)};
  for (const int signal : {SIGSTOP, SIGKILL}) {
    for (const pid_t pid : both) kill(pid, signal);
  }
  EXPECT_THAT(run.Wait(), ExitsWith(125));
  EXPECT_TRUE(Eventually([&] { return Leftovers().empty(); }));
}

}  // namespace
}  // namespace muster::test
