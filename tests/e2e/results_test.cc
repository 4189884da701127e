// A job's status, listing and files say what has happened to it.

#include <filesystem>

#include "tests/support/service.h"

namespace muster::test {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::SizeIs;

constexpr const char* kFourLines = "line 1\nline 2\nline 3\nline 4\n";

class ResultsTest : public Sandbox {
 protected:
  Outcome Spawning(const std::string& script, const Words& options = {}) const {
    return Muster(Words{"run", "-n", "1"} + options +
                  Words{ProgramPath("pmix_probe"), "spawn-with", script});
  }
};

TEST_F(ResultsTest, LinesThatWerePrintedOutliveACrashAndATimeout) {
  const std::string program = ProgramPath("print_lines");
  const Outcome crashed = Muster({"run", "-n", "1", program, "crash"});
  EXPECT_THAT(crashed, ExitsWith(139));
  EXPECT_EQ(crashed.out, kFourLines);
  Muster({"run", "-n", "1", "-outfile-pattern", "log", "sh", "-c", program + " crash"});
  EXPECT_EQ(ReadFile(PathOf("log")), kFourLines);
  EXPECT_EQ(Muster({"run", "-n", "1", "--pmi", "pmi", program, "crash"}).out, kFourLines);
  EXPECT_EQ(
      Muster({"run", "-n", "1", "/usr/bin/python3", "-c", "import os; print(1); os.abort()"}).out,
      "1\n");
}

TEST_F(ResultsTest, RanksThatHaveInitialisedMpiApartFailTheJob) {
  for (const std::string stack : {"openmpi4", "mpich4"}) {
    const std::string program = ProgramPath("allreduce-" + stack);
    MUSTER_REQUIRE(Exists(program), stack + " is not installed");
    EXPECT_THAT(Muster({"run", "-n", "2", "env", "-i", "PATH=/usr/bin", program}),
                FailsWith(1, "is a world of one"));
  }
}

TEST_F(ResultsTest, AProgramThatLinksMpiAndNeverCallsInitSucceeds) {
  for (const std::string stack : {"openmpi4", "mpich4"}) {
    const std::string program = ProgramPath("mpi_failure-" + stack);
    MUSTER_REQUIRE(Exists(program), stack + " is not installed");
    EXPECT_THAT(Muster({"run", "-n", "2", program, "idle"}), Prints(""));
  }
}

TEST_F(ResultsTest, ASpawnedJobThatFailsLaterGivesTheStatus) {
  // A job's directory goes just before the controller hears that its ranks have.
  const std::string after_parent =
      "while [ $(ls $TMPDIR | wc -l) -gt 1 ]; do sleep 0.05; done; sleep 0.2; exit 7";
  const Outcome outcome = Spawning(after_parent);
  EXPECT_THAT(outcome, FailsWith(7, "exited with status 7"));
  EXPECT_EQ(outcome.out, "passed\n");
  EXPECT_THAT(Spawning(after_parent, {"--report-child-jobs-separately"}), Prints("passed\n"));
}

TEST_F(ResultsTest, SpawnedJobsDoNotEscapeTheTimeout) {
  EXPECT_THAT(Spawning("exec sleep 1000", {"--timeout", "2"}), FailsWith(124, "timeout"));
}

TEST_F(ResultsTest, WithoutAutoCleanupTheOthersFinishAndTheJobFails) {
  const Outcome outcome = Execute(Script(4, "[ $PMI_RANK = 0 ] || exit 1; sleep 0.3; echo finished",
                                         {"-disable-auto-cleanup"}));
  EXPECT_THAT(outcome, ExitsWith(1));
  EXPECT_EQ(outcome.out, "finished\n");
}

TEST_F(ResultsTest, AnErrorFromClosingAnOutputFileFailsTheJob) {
  environment_["LSAN_OPTIONS"] = "detect_leaks=0";  // It cannot work under strace.
  WriteScript(PathOf("out"), "");
  Command command = Script(1, "echo result", {"-outfile-pattern", "out"});
  command.argv =
      Words{"strace", "-fqqo/dev/null", "-P", PathOf("out"), "-einject=close:error=EDQUOT"} +
      command.argv;
  EXPECT_THAT(Execute(command), FailsWith(125, "quota exceeded"));
}

TEST_F(ResultsTest, TheCallersStreamsMayBeNamedAsOutputFiles) {
  const Outcome outcome =
      Execute(Script(1, "echo out; echo err >&2",
                     {"-outfile-pattern", "/dev/stdout", "-errfile-pattern", "/dev/stdout"}));
  EXPECT_THAT(SortedLines(outcome.out), ElementsAre("err", "out"));
}

TEST_F(ResultsTest, NoOutputFileHoldsTwoRunsAndNoRunReplacesAnothersById) {
  for (const std::string word : {"first", "second"}) {
    ASSERT_THAT(Execute(Script(2, "echo " + word, {"-outfile-pattern", "shared"})), Prints(""));
    ASSERT_THAT(Execute(Script(1, "echo " + word, {"-outfile-pattern", "by-id/%j"})), Prints(""));
  }
  EXPECT_EQ(ReadFile(PathOf("shared")), "second\nsecond\n");
  EXPECT_THAT(Lines(Execute(Inside({"ls", "by-id"})).out), SizeIs(2));
}

TEST_F(ResultsTest, ATimeInTheNameOfAnOutputFileIsRefused) {
  EXPECT_THAT(Execute(Script(1, "true", {"-outfile-pattern", "out.%t"})),
              FailsWith(2, "%t cannot"));
}

using ServedResultsTest = Service;

TEST_F(ServedResultsTest, LogsShowsLinesWhileTheJobRuns) {
  ASSERT_THAT(Muster({"submit", "-n", "1", ProgramPath("print_lines"), "hang"}), Prints("1\n"));
  EXPECT_TRUE(AwaitLog("1", kFourLines));
}

TEST_F(ServedResultsTest, RanksThatHadToBeKilledAreNamedAndEachEndingIsKept) {
  Submit(3,
         "case $PMI_RANK in 0) trap 'exit 3' TERM;; 1) trap '' TERM;; esac; echo up;"
         "while :; do sleep 0.05; done",
         {"--grace", "2"});
  ASSERT_TRUE(AwaitLog("1", "up", 3));
  ASSERT_THAT(Muster({"kill", "1"}), Prints(""));
  EXPECT_THAT(Muster({"wait", "1"}), FailsWith(143, "rank 1 had to be killed after the grace"));
  EXPECT_THAT(Muster({"ps", "1"}).out, AllOf(ContainsRegex("\n0 [^\n]*exit 3"),
                                             ContainsRegex("\n1 [^\n]*killed after the grace"),
                                             ContainsRegex("\n2 [^\n]*SIGTERM")));
  EXPECT_THAT(Muster({"ps", "--all"}).out, HasSubstr(" cancelled "));
}

TEST_F(ServedResultsTest, AllThatASubmittedJobPrintsCanBeHad) {
  Submit(1, "seq 9000000");
  ASSERT_THAT(Muster({"wait", "1"}), ExitsWith(0));
  const std::string compare = R"sh("$0" logs 1 >all 2>remarks
      cat "$(sed -n 's/.*the rest is in //p' remarks)/rank.0.out" >>all; seq 9000000 | cmp - all)sh";
  EXPECT_THAT(Execute(Inside({"sh", "-c", compare, MusterPath()})), Prints(""));
}

}  // namespace
}  // namespace muster::test
