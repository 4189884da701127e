// A job runs under `muster up` as it does without, and `muster down` always ends the service.

#include <csignal>
#include <filesystem>

#include "tests/support/service.h"

namespace muster::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::Not;

class PersonalServiceTest : public Service {
 protected:
  Outcome Shell(const std::string& script) const {
    return Execute(Inside({"bash", "-c", script, MusterPath(), ProgramPath("pmix_probe")}));
  }
};

TEST_F(PersonalServiceTest, ItsOwnEnvironmentReachesNoRank) {
  ASSERT_THAT(Shell("$0 down && SECRET=x LD_LIBRARY_PATH=/old $0 up"), Prints(""));
  EXPECT_THAT(Shell("env -u LD_LIBRARY_PATH OWN=y $0 run -n 1 env").out,
              AllOf(HasSubstr("OWN=y"), Not(HasSubstr("SECRET=x")), Not(HasSubstr("/old"))));
}

TEST_F(PersonalServiceTest, RanksAndTheJobsThatTheySpawnHaveTheCallersUmaskAndLimits) {
  const std::string set =
      "umask 077; ulimit -S -s 54321 -n 345; show='echo $(umask; ulimit -s; ulimit -n)';";
  EXPECT_THAT(Shell(set + R"($0 run -n 1 sh -c "$show")"), Prints("0077 54321 345\n"));
  EXPECT_THAT(SortedLines(Shell(set + R"($0 run -n 1 $1 spawn-with "$show")").out),
              ElementsAre("0077 54321 345", "0077 54321 345", "passed"));
}

TEST_F(PersonalServiceTest, CommandsRunAtOnceWhateverTheSlots) {
  Process first(Script(4, kUntilGo));
  Process second(Script(5, kUntilGo));
  ASSERT_TRUE(first.AwaitOut("up", 4) && second.AwaitOut("up", 5));
  EXPECT_EQ(CountOf(Execute(Probe(1, {"spawn-with", "echo child"})).out, "child"), 2);
  Go();
  EXPECT_THAT(first.Wait(), ExitsWith(0));
  EXPECT_THAT(second.Wait(), ExitsWith(0));
}

TEST_F(PersonalServiceTest, RanksAreNotBoundUnlessAsked) {
  ASSERT_THAT(Shell("$0 down && $0 up"), Prints(""));
  const Command show = Script(1, "grep Cpus_allowed_list /proc/self/status");
  EXPECT_THAT(Execute(show), Prints(Shell("grep Cpus_allowed_list /proc/self/status").out));
}

TEST_F(PersonalServiceTest, HostsThatItLacksAreReachedWithoutIt) {
  WriteScript(PathOf("login"), "#!/bin/sh\necho \"no way to $1\" >&2\n");
  EXPECT_THAT(Muster({"run", "-H", "other", "--launch-agent", "./login", "true"}),
              FailsWith(125, "no way to other"));
}

TEST_F(PersonalServiceTest, DownEndsAServiceThatIsStopped) {
  ASSERT_TRUE(AwaitLog(Submit(1, kUntilGo), "up"));
  kill(ProcessesNamed("muster").at(0), SIGSTOP);
  EXPECT_THAT(Muster({"down"}), Prints(""));
  ASSERT_THAT(Muster({"up"}), Prints(""));
  EXPECT_THAT(Muster({"wait", "1"}), ExitsWith(143));
}

TEST_F(PersonalServiceTest, DownFindsAServiceWhoseHomeIsDeleted) {
  ASSERT_TRUE(AwaitLog(Submit(1, kUntilGo), "up"));
  std::filesystem::remove_all(PathOf("home"));
  EXPECT_THAT(Muster({"down"}), Prints(""));
  EXPECT_TRUE(Eventually([&] { return Leftovers().empty(); }));
}

TEST_F(PersonalServiceTest, DownLeavesNothingAndSaysSoIfTheStoreCannotBeWritten) {
  ASSERT_TRUE(AwaitLog(Submit(1, "trap '' TERM; " + std::string(kUntilGo)), "up"));
  const std::string service = std::to_string(ProcessesNamed("muster").at(0));
  ASSERT_THAT(Execute(Inside({"prlimit", "--fsize=1", "--pid", service})), Prints(""));
  EXPECT_THAT(Muster({"down"}), FailsWith(125, "the end of its jobs is not recorded"));
  EXPECT_THAT(Leftovers(), ElementsAre());
}

using CallersPlaceTest = Sandbox;

TEST_F(CallersPlaceTest, ADeletedWorkingDirectoryMattersOnlyToAJobThatNeedsIt) {
  const auto run = [&](const std::string& words) {
    return Execute(Inside(
        {"sh", "-c", "mkdir gone; cd gone; rmdir ../gone; $0 run -n 1 " + words, MusterPath()}));
  };
  EXPECT_THAT(run("--wdir / pwd"), Prints("/\n"));
  EXPECT_THAT(run("pwd"), FailsWith(125, "cannot find the working directory"));
  EXPECT_THAT(run("--wdir / -outfile-pattern out pwd"), FailsWith(125, "working directory"));
}

TEST_F(CallersPlaceTest, ADryRunLogsInOnlyIfAsked) {
  WriteScript(PathOf("login"), "#!/bin/sh\ntouch logged-in\n");
  const Words run = {"run", "-H", "a:2,b", "--launch-agent", "./login"};
  const Outcome drawn = Muster(run + Words{"--dry-run", "true"});
  EXPECT_THAT(drawn, FailsWith(0, "this machine's hardware"));
  EXPECT_THAT(drawn.out, AllOf(HasSubstr("a: 2 ranks"), HasSubstr("b: 1 rank")));
  EXPECT_FALSE(Exists(PathOf("logged-in")));
  EXPECT_THAT(Muster(run + Words{"--probe-hosts", "true"}),
              FailsWith(125, "cannot start an agent"));
  EXPECT_TRUE(Exists(PathOf("logged-in")));
}

TEST_F(CallersPlaceTest, ADryRunTakesLongListsOfHosts) {
  const std::string script = R"(seq -f 'h%.0f.example' 120000 >all
      seq -f '^h%.0f' 2 120000 | cat all - >hosts
      $0 run --dry-run --hostfile hosts true | grep -c '^h')";
  EXPECT_THAT(Execute(Inside({"sh", "-c", script, MusterPath()})), Prints("1\n"));
}

}  // namespace
}  // namespace muster::test
