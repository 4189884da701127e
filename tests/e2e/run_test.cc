// `muster run` in embedded mode with programs that use no MPI: arguments, environment and I/O.

#include <fcntl.h>

#include <filesystem>

#include "common/base/posix.h"
#include "tests/support/sandbox.h"

namespace muster::test {
namespace {

using ::testing::ElementsAre;

class RunTest : public Sandbox {};

TEST_F(RunTest, ForwardsBothStreamsOfEveryRankAndLeavesNothing) {
  const Outcome outcome = Execute(Script(3, "echo out $PMI_RANK; echo err $PMIX_RANK >&2"));
  EXPECT_THAT(outcome, ExitsWith(0));
  EXPECT_THAT(SortedLines(outcome.out), ElementsAre("out 0", "out 1", "out 2"));
  EXPECT_THAT(SortedLines(outcome.err), ElementsAre("err 0", "err 1", "err 2"));
  EXPECT_THAT(Leftovers(), ElementsAre());
  EXPECT_FALSE(Exists(PathOf("home")));
}

TEST_F(RunTest, PassesInputAsItComesAndEndsThoughStdinStaysOpen) {
  Command command = Script(1, "read a; echo got $a; read b; echo got $b");
  command.input.reset();
  Process run(command);
  run.Write("one\n");
  ASSERT_TRUE(run.AwaitOut("got one"));
  run.Write("two\n");
  EXPECT_THAT(run.Wait(), Prints("got one\ngot two\n"));
}

TEST_F(RunTest, EndsThoughRankZeroLeavesItsInputUnread) {
  Command command = MusterCommand({"run", "-n", "1", "true"});
  command.input = std::string(2 << 20, 'x');
  EXPECT_THAT(Execute(command), Prints(""));
}

TEST_F(RunTest, LeavesArgumentsAndVariablesAsTheyAre) {
  const std::string odd = "a b\n'\"$(x)\\ \xff\xfe \xef\x9e\x80";
  environment_["ODD"] = odd;
  EXPECT_THAT(Muster({"run", "-n", "1", "printf", "[%s]", "-n", "", odd, "--timeout"}),
              Prints("[-n][][" + odd + "][--timeout]"));
  EXPECT_THAT(Muster({"run", "-n", "1", "printenv", "ODD"}), Prints(odd + "\n"));
}

TEST_F(RunTest, DirectivesOverrideTheCallerAndAnEnclosingJobIsForgotten) {
  environment_.insert(
      {{"A", "caller"}, {"B", "caller"}, {"PMI_PORT", "outer"}, {"PMIX_RANK", "9"}});
  EXPECT_THAT(Execute(Script(1, "echo $A $B $C ${PMI_PORT-none} $PMIX_RANK",
                             {"-x", "A", "-x", "B=x=y", "-x", "C=new"})),
              Prints("caller x=y new none 0\n"));
}

TEST_F(RunTest, FindsTheProgramFromTheWorkingDirectory) {
  std::filesystem::create_directory(PathOf("work"));
  WriteScript(PathOf("work/here"), "pwd -P\n");  // Without #!, as a shell allows.
  const std::string work = std::filesystem::canonical(PathOf("work")).string() + "\n";
  EXPECT_THAT(Muster({"run", "-n", "1", "--wdir", "work", "./here"}), Prints(work));
  EXPECT_THAT(Muster({"run", "-n", "1", "--wdir", PathOf("work"), "here"}), Prints(work));
}

TEST_F(RunTest, ManyRanksRunAScriptThatNamesNoInterpreter) {
  WriteScript(PathOf("plain"), "echo $PMI_SIZE\n");
  EXPECT_EQ(Lines(Muster({"run", "-n", "20", "./plain"}).out), Words(20, "20"));
}

TEST_F(RunTest, RunsSeveralProgramsAsOneWorld) {
  const Outcome outcome = Muster({"run", "-n", "1", "sh", "-c", "echo a $PMI_RANK/$PMI_SIZE", ":",
                                  "-n", "2", "sh", "-c", "echo b $PMI_RANK/$PMI_SIZE"});
  EXPECT_THAT(SortedLines(outcome.out), ElementsAre("a 0/3", "b 1/3", "b 2/3"));
}

TEST_F(RunTest, RanksInheritNoDescriptorOrSignalStateOfOurs) {
  const Outcome outcome =
      Execute(Inside({"sh", "-c",
                      "trap '' INT; exec \"$0\" run -n 1 sh -c 'ls /proc/$$/fd; grep -E "
                      "\"SigBlk|SigIgn\" /proc/self/status' 7</dev/null",
                      MusterPath()}));
  EXPECT_THAT(Lines(outcome.out), ElementsAre("0", "1", "2", "31", "SigBlk:\t0000000000000000",
                                              ::testing::EndsWith("0000000")));
}

TEST_F(RunTest, WaitsForAHelperThatIsStillWriting) {
  EXPECT_THAT(Execute(Script(1, "mkfifo f; sort <f & echo late >f")), Prints("late\n"));
}

TEST_F(RunTest, RaisesALowSoftDescriptorLimitAndNamesALowHardOne) {
  const auto run_under = [&](const std::string& limit) {
    return Execute(
        Inside({"sh", "-c", "ulimit " + limit + "; exec \"$0\" run -n 40 sh -c 'ulimit -Sn'",
                MusterPath()}));
  };
  EXPECT_EQ(Lines(run_under("-Sn 64").out), Words(40, "64"));
  EXPECT_THAT(run_under("-n 64"), FailsWith(125, "40 ranks need 153 file descriptors"));
}

TEST_F(RunTest, WorksFromAnInstallationWithASpaceInItsPathAndALongTmpdir) {
  const std::string root = PathOf("my programs");
  const std::string built = std::filesystem::path(MusterPath()).parent_path().parent_path();
  std::filesystem::create_directories(root);
  for (const std::string part : {"/bin", "/libexec"}) {
    std::filesystem::copy(built + part, root + part, std::filesystem::copy_options::recursive);
  }
  environment_["TMPDIR"] = PathOf(std::string(200, 't'));
  std::filesystem::create_directory(environment_["TMPDIR"]);
  EXPECT_THAT(
      Execute(Inside({root + "/bin/muster", "run", "-n", "1", ProgramPath("pmix_probe"), "facts"})),
      Prints("passed\n"));
}

TEST_F(RunTest, SaysWhatIsWrongWithACommandLine) {
  EXPECT_THAT(Muster({"run", "-n", "2"}), FailsWith(2, "no program is given"));
  EXPECT_THAT(Muster({"run", "--frob", "true"}), FailsWith(2, "unknown option '--frob'"));
  EXPECT_THAT(Muster({"frob"}), FailsWith(2, "frob"));
  EXPECT_THAT(Muster({"ps"}), FailsWith(125, "muster up"));
  EXPECT_THAT(Muster({"run", "--help"}).out, HasSubstr("--oversubscribe"));
}

TEST_F(RunTest, NeverRunsEmbeddedInPlaceOfANamedController) {
  EXPECT_THAT(Muster({"run", "--controller", "unix:" + PathOf("nobody"), "touch", "ran"}),
              FailsWith(125, "cannot reach the controller"));
  EXPECT_FALSE(Exists(PathOf("ran")));
}

TEST_F(RunTest, ReportsOutputThatCannotBeWritten) {
  const Fd full(open("/dev/full", O_WRONLY | O_CLOEXEC));
  Command command = Script(1, "echo precious");
  command.stdout_fd = full.get();
  EXPECT_THAT(Execute(command), FailsWith(125, "No space left on device"));
}

TEST_F(RunTest, NeverHangsInTwoHundredLaunchesOfSixtyFourRanks) {
  for (int launch = 0; launch < 200; ++launch) {
    ASSERT_THAT(Muster({"run", "-n", "64", "/bin/true"}), Prints("")) << "launch " << launch;
  }
}

}  // namespace
}  // namespace muster::test
