// Ranks' input and output, to the byte.

#include <fcntl.h>
#include <termios.h>

#include <csignal>
#include <random>

#include "tests/support/service.h"

namespace muster::test {
namespace {

using ::testing::ElementsAre;
using ::testing::MatchesRegex;

std::string RandomBytes(size_t count) {
  std::string bytes(count, '\0');
  std::generate(bytes.begin(), bytes.end(), std::minstd_rand());
  return bytes;
}

class IoTest : public Sandbox {};

TEST_F(IoTest, TwentyMegabytesPassThroughOneRankOfSeveralUnchanged) {
  Command command = Script(3, "cat", {});
  command.input = RandomBytes(20'000'000);
  const Outcome outcome = Execute(command);
  EXPECT_TRUE(outcome.status == 0 && outcome.out == *command.input) << outcome.err;
}

TEST_F(IoTest, StdinGoesToAllToOneOrToNone) {
  Command command = Script(20, "[ $PMI_RANK = 7 ] || cmp - copy", {"--stdin", "all"});
  command.input = RandomBytes(1'000'000);
  WriteScript(PathOf("copy"), *command.input);
  EXPECT_THAT(Execute(command), Prints(""));
  command = Script(3, "echo $PMI_RANK $(cat)", {"--stdin", "2"});
  command.input = "text";
  EXPECT_THAT(SortedLines(Execute(command).out), ElementsAre("0", "1", "2 text"));
  command = Inside({"sh", "-c", "\"$0\" run -n 1 --stdin none cat; cat", MusterPath()});
  command.input = "left for the next";
  EXPECT_THAT(Execute(command), Prints(*command.input));
}

TEST_F(IoTest, NoneOfEightyThousandLinesIsTorn) {
  // The first is cut by its buffer, and the second writes each line in two pieces.
  for (const char* script :
       {"seq -f \"$PMI_RANK %g $(printf %070d 0)\" 20000",
        "for i in $(seq 20000); do printf \"$PMI_RANK $i \"; printf '%070d\\n' 0; done"}) {
    const Words lines = Lines(Execute(Script(4, script)).out);
    std::array<int, 4> next{};
    ASSERT_EQ(lines.size(), 80'000);
    for (const std::string& line : lines) {
      ASSERT_EQ(line.substr(1),
                " " + std::to_string(++next.at(line[0] - '0')) + " " + std::string(70, '0'));
    }
  }
}

TEST_F(IoTest, AFlushedPartOfALineShowsAndHoldsTheStreamForAWhile) {
  Process run(Script(
      2,
      "if [ $PMI_RANK = 0 ]; then printf 50%%; until [ -e end ]; do sleep 0.01; done; echo done;"
      "else until [ -e go ]; do sleep 0.01; done; echo other; fi"));
  ASSERT_TRUE(run.AwaitOut("50%"));
  WriteScript(PathOf("go"), "");
  ASSERT_TRUE(run.AwaitOut("other"));
  WriteScript(PathOf("end"), "");
  EXPECT_THAT(run.Wait(), Prints("50%other\ndone\n"));
}

TEST_F(IoTest, TagsTimesAndJsonComeOnlyWhenAsked) {
  const auto second_rank = [&](const Words& options) {
    return Execute(Script(2, "[ $PMI_RANK = 0 ] || { printf 'a\\n\\nb\"'; echo c >&2; }", options));
  };
  EXPECT_THAT(second_rank({}), Prints("a\n\nb\""));
  EXPECT_THAT(second_rank({"--merge-stderr-to-stdout"}), Prints("a\n\nb\"c\n"));
  EXPECT_THAT(second_rank({"-l"}), Prints("[1] a\n[1] \n[1] b\"\n"));
  EXPECT_THAT(second_rank({"--tag-output"}), FailsWith(0, "[1,1]<stderr>: c\n"));
  EXPECT_THAT(second_rank({"--timestamp-output"}).err,
              MatchesRegex(R"(\[20[-0-9]+T[0-9:.]+Z\]<stderr>: c.)"));
  const Outcome json = second_rank({"--json"});
  EXPECT_EQ(Lines(json.out).size(), 4);
  EXPECT_THAT(json.out, ::testing::ContainsRegex(
                            R"("rank":1,"node":"[^"]+","stream":"stdout","text":"b\\"","time":)"));
}

TEST_F(IoTest, AMillionEmptyLinesAreAllTagged) {
  EXPECT_EQ(CountOf(Execute(Script(1, "yes '' | head -1000000", {"-l"})).out, "[0] \n"), 1'000'000);
}

TEST_F(IoTest, OutputGoesToFilesOfEachRank) {
  const std::string script = "echo out $PMI_RANK; echo err >&2";
  EXPECT_THAT(Execute(Script(2, script, {"--output", "dir=logs:copy"})), FailsWith(0, "err\n"));
  EXPECT_THAT(Execute(Inside({"sh", "-c", "cat logs/*/rank.1/stdout logs/*/rank.0/stderr"})),
              Prints("out 1\nerr\n"));
  for (int again = 0; again < 2; ++again) {
    EXPECT_THAT(Execute(Script(2, script, {"-outfile-pattern", "100%%.%r"})), Prints(""));
    EXPECT_EQ(ReadFile(PathOf("100%.1")), "out 1\n");
  }
  EXPECT_THAT(Execute(Script(1, script, {"-outfile-pattern", "/dev/full"})),
              FailsWith(125, "cannot write /dev/full: No space"));
  EXPECT_THAT(Execute(Script(1, script, {"--output-filename", "/dev/null/x"})),
              FailsWith(125, "Not a directory"));
}

TEST_F(IoTest, AtATerminalRanksAreLineBufferedAndNoByteChanges) {
  const Fd terminal(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK));
  unlockpt(terminal.get());
  const Fd screen(open(ptsname(terminal.get()), O_RDWR | O_NOCTTY | O_CLOEXEC));
  termios raw{};
  cfmakeraw(&raw);
  tcsetattr(screen.get(), TCSANOW, &raw);
  // sed flushes its lines only to a terminal.
  Command command = Script(1, "sed s/a/b/; seq 20000");
  command.input.reset();
  command.stdout_fd = screen.get();
  Process run(command);
  std::string shown;
  const auto shows = [&](const std::string& text) {
    return Eventually([&] {
      std::array<char, 4096> block{};
      for (ssize_t count = 0; (count = read(terminal.get(), block.data(), block.size())) > 0;)
        shown.append(block.data(), count);
      return shown.ends_with(text);
    });
  };
  run.Write("a\n");
  ASSERT_TRUE(shows("b\n"));
  run.CloseInput();
  EXPECT_TRUE(shows("19999\n20000\n") && Lines(shown).size() == 20'001);
  EXPECT_THAT(run.Wait(), ExitsWith(0));
  EXPECT_EQ(fcntl(screen.get(), F_GETFL) & O_NONBLOCK, 0);
}

TEST_F(IoTest, TheTerminalIsNotReadFromTheBackground) {
  const Fd terminal(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  unlockpt(terminal.get());
  WriteAll(terminal.get(), "for the shell\nfor the rank\n");
  // A job that read the terminal from the background would be stopped, and never make its file.
  WriteScript(PathOf("shell"), R"(
    exec <"$2" 2>"$2"; set -m
    "$1" run -n 1 sh -c 'seq 1000000; touch up; head -1 >got' >/dev/null &
    until [ -e up ]; do sleep 0.01; done
    read -r line; echo "$line"; fg >/dev/null; cat got)");
  EXPECT_THAT(
      Execute(Inside({"setsid", "--wait", "bash", "shell", MusterPath(), ptsname(terminal.get())})),
      Prints("for the shell\nfor the rank\n"));
}

TEST_F(IoTest, SuspendingAndSignallingReachTheRanks) {
  Process run(Script(2,
                     "trap 'echo usr1' USR1; trap 'echo usr2' USR2;"
                     " echo up; while :; do sleep 1000 & wait; done"));
  ASSERT_TRUE(run.AwaitOut("up", 2));
  const auto all_stopped_is = [&](bool wanted) {
    std::vector<pid_t> pids = ProcessesNamed("sh");
    pids.push_back(run.pid());
    return std::ranges::all_of(
        pids, [&](pid_t pid) { return (StatusField(pid, "State").front() == 'T') == wanted; });
  };
  run.Signal(SIGTSTP);
  EXPECT_TRUE(Eventually([&] { return all_stopped_is(true); }));
  run.Signal(SIGCONT);
  EXPECT_TRUE(Eventually([&] { return all_stopped_is(false); }));
  run.Signal(SIGUSR1);
  EXPECT_TRUE(run.AwaitOut("usr1", 2));
  run.Signal(SIGUSR2);
  EXPECT_TRUE(run.AwaitOut("usr2", 2));
  run.Signal(SIGTERM);
  EXPECT_THAT(run.Wait(), ExitsWith(143));
}

class ServiceIoTest : public Service {};

TEST_F(ServiceIoTest, AStalledReaderOfThreeHundredMegabytesCostsLittleMemory) {
  Command command = Script(2, "yes $(printf %099d 0) | head -c 150000000");
  FdPair pipe = MakePipe().value();
  command.stdout_fd = pipe.second.get();
  Process slow(command);
  pipe.second.Reset();
  // The writers are held up once they have written no more while another job ran.
  std::string before;
  ASSERT_TRUE(Eventually([&] {
    EXPECT_THAT(Execute(Script(1, "echo quick")), Prints("quick\n"));
    std::string written;
    for (const pid_t pid : ProcessesNamed("head"))
      written += ReadFile("/proc/" + std::to_string(pid) + "/io").value_or("");
    return std::exchange(before, written) == written && !written.empty();
  }));
  for (const char* name : {"muster", "keeper", "shepherd"}) {
    for (const pid_t pid : ProcessesNamed(name))
      EXPECT_LT(std::stoul("0" + StatusField(pid, "VmHWM")), 64 << 10) << name;
  }
  EXPECT_EQ(ReadFile(PathOfFd(pipe.first.get()))->size(), 300'000'000);
  EXPECT_THAT(slow.Wait(), ExitsWith(0));
}

TEST_F(ServiceIoTest, ADetachedJobTakesInputFromWhoeverAttaches) {
  Command attach = MusterCommand({"attach", "--stdin", Submit(2, "cat", {"--stdin", "all", "-l"})});
  attach.input = "text\n";
  EXPECT_THAT(SortedLines(Execute(attach).out), ElementsAre("[0] text", "[1] text"));
}

}  // namespace
}  // namespace muster::test
