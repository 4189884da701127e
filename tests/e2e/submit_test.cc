// What `muster submit` takes with it from its caller, and what it refuses.

#include <csignal>

#include "tests/support/service.h"

namespace muster::test {
namespace {

class SubmitTest : public Service {
 protected:
  // The script calls the program `muster`. Returns what the jobs that it has submitted print.
  std::string OutputOfJobs(const std::string& shell, const std::string& script) {
    const Outcome outcome = Shell(shell, script + "\ntrue");
    EXPECT_THAT(outcome, ExitsWith(0));
    std::string output;
    for (const std::string& job : Lines(outcome.out)) output += Muster({"attach", job}).out;
    return output;
  }

  Outcome Shell(const std::string& shell, const std::string& script) {
    const std::string program = MusterPath();
    environment_["PATH"] = program.substr(0, program.rfind('/')) + ":/usr/bin:/bin";
    return Execute(Inside({shell, "-c", script}));
  }
};

TEST_F(SubmitTest, RedirectedInputGoesWithTheJob) {
  WriteScript(PathOf("in"), "deck\n");
  for (const char* shell : {"sh", "bash"}) {
    for (const char* script :
         {"muster submit -n 2 cat <in", "timeout 60 muster submit -n 1 cat <in",
          "cat in | muster submit -n 1 cat", "cat in | timeout 60 muster submit -n 1 cat",
          "(sleep 1.5; cat in) | muster submit -n 1 cat",
          "muster submit -n 1 cat <<END\ndeck\nEND"})
      EXPECT_EQ(OutputOfJobs(shell, script), "deck\n") << shell << ": " << script;
  }
  EXPECT_EQ(OutputOfJobs("sh", "muster submit -n 2 --stdin all cat <in"), "deck\ndeck\n");
  EXPECT_EQ(OutputOfJobs("sh", "muster submit -n 1 --stdin none cat <in"), "");
}

TEST_F(SubmitTest, InputWaitsInTheQueueAndOutlivesTheService) {
  Submit(4, kUntilGo);
  ASSERT_THAT(Shell("sh", "seq 1000000 >in; muster submit -n 1 cmp - in <in"), Prints("2\n"));
  kill(ProcessesNamed("muster").at(0), SIGKILL);
  ASSERT_THAT(Muster({"up"}), Prints(""));
  Go();
  EXPECT_THAT(Muster({"wait", "2"}), Prints(""));
}

TEST_F(SubmitTest, ALoopKeepsItsOwnInput) {
  WriteScript(PathOf("list"), "a\nb\nc\n");
  const std::string loop = R"(while read -r x; do muster submit -n 1 sh -c "echo $x; cat"; done)";
  for (const char* shell : {"sh", "bash"}) {
    EXPECT_EQ(OutputOfJobs(shell, loop + " <list"), "a\nb\nc\n") << shell;
    EXPECT_EQ(OutputOfJobs(shell, "cat list | " + loop), "a\nb\nc\n") << shell;
  }
}

TEST_F(SubmitTest, APipeThatTheCallerOnlyLeavesOpenIsNoInput) {
  Command command = MusterCommand({"submit", "-n", "1", "cat"});
  command.input = std::nullopt;
  EXPECT_THAT(Process(command).Wait(), Prints("1\n"));
  EXPECT_THAT(Muster({"attach", "1"}), Prints(""));
}

TEST_F(SubmitTest, InputPastTheLimitIsRefused) {
  EXPECT_THAT(Shell("sh", "yes | muster submit -n 1 cat"), FailsWith(2, "larger than 12 MiB"));
  EXPECT_EQ(Lines(Muster({"ps", "--all"}).out).size(), 1);
}

TEST_F(SubmitTest, ABatchScriptIsRefused) {
  WriteScript(PathOf("job.sh"), "#!/bin/sh\r\n#SBATCH -n 4\r\necho ran\n");
  for (const Words& program : {Words{"job.sh"}, {"./job.sh"}, {"sh", "job.sh"}})
    EXPECT_THAT(Muster(Words{"submit", "-n", "4"} + program), FailsWith(2, "its #SBATCH lines"));
  EXPECT_EQ(OutputOfJobs("sh", "muster submit -n 1 sh job.sh"), "ran\n");
}

}  // namespace
}  // namespace muster::test
