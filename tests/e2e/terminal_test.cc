// Whose the input is: a script's around the job, or a rank's with a terminal of its own.

#include "tests/support/sandbox.h"

namespace muster::test {
namespace {

class InputTest : public Sandbox, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() != "Service") return;
    ASSERT_THAT(Muster({"up"}), ExitsWith(0));
  }
  void TearDown() override {
    if (GetParam() == "Service") {
      EXPECT_THAT(Muster({"down"}), ExitsWith(0));
    }
    Sandbox::TearDown();
  }

  // The steps are Python, with `muster run ARGUMENTS` at a terminal of 30 by 100.
  Outcome AtTerminal(const Words& arguments, const std::string& steps) const {
    const std::string driver = R"(
import fcntl, os, pty, struct, sys, termios, time
ours, theirs = pty.openpty()
def resize(rows, columns): fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
resize(30, 100)
before = termios.tcgetattr(ours)
if (pid := os.fork()) == 0:
    os.login_tty(theirs)
    os.execv(sys.argv[1], sys.argv[1:])
seen = b""
def see(text):
    global seen
    while text.encode() not in seen: seen += os.read(ours, 4096)
    seen = seen.split(text.encode(), 1)[1]
def press(text):
    while termios.tcgetattr(ours) == before: time.sleep(0.01)
    os.write(ours, text.encode())
)" + steps + R"(
print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), termios.tcgetattr(ours) == before))";
    return Execute(
        Inside(Words{"/usr/bin/python3", "-c", driver, MusterPath(), "run", "--pty"} + arguments));
  }
};

INSTANTIATE_TEST_SUITE_P(Ways, InputTest, ::testing::Values("Embedded", "Service"),
                         ParameterAsName());

TEST_P(InputTest, AJobTakesOfALoopsInputOnlyWhatItReads) {
  WriteScript(PathOf("list"), "a\nb\nc\nd\n");
  const auto loop = [&](const std::string& rank) {
    const std::string body = "while read x; do \"$0\" run -n 2 sh -c '" + rank + "'; echo $x; done";
    return Execute(Inside({"sh", "-c", body + " <list; cat list | " + body, MusterPath()}));
  };
  EXPECT_THAT(loop("true"), Prints("a\nb\nc\nd\na\nb\nc\nd\n"));
  EXPECT_THAT(loop("exec <&-; sleep 0.05"), Prints("a\nb\nc\nd\na\nb\nc\nd\n"));
  EXPECT_THAT(loop("read y; true"), Prints("a\nc\na\nc\n"));
  EXPECT_THAT(loop("cat"), Prints("b\nc\nd\na\nb\nc\nd\na\n"));
}

// Python overlooks a signal that comes just before a sleep until that is over, so its sleeps are
// short.
TEST_P(InputTest, PythonHasItsPromptAndCtrlC) {
  EXPECT_THAT(AtTerminal({"-n", "1", "/usr/bin/python3", "-q", ":", "-n", "1", "true"}, R"py(
see(">>> "); press("import os, time; print(*os.get_terminal_size()); all(not time.sleep(0.01) for _ in range(60000))\r")
see("100 30"); press("\x03"); see("KeyboardInterrupt"); see(">>> ")
press("import signal; signal.signal(signal.SIGWINCH, lambda *_: os._exit(os.get_terminal_size().lines)); 6 * 7\r")
see("42"); press("print(7 * 8); all(not time.sleep(0.01) for _ in range(60000))\r"); see("56"); resize(9, 50))py"),
              Prints("9 True\n"));
}

TEST_P(InputTest, CtrlCStopsTheProgramUnderGdb) {
  MUSTER_REQUIRE(Exists("/usr/bin/gdb"), "gdb is not installed");
  EXPECT_THAT(AtTerminal({"-n", "1", "--pmi", "none", "gdb", "-q", "-nx", "--args", "sh", "-c",
                          "echo $((6 * 7))x; read x"},
                         R"py(
see("(gdb)"); press("run\r"); see("42x"); press("\x03"); see("SIGINT"); see("(gdb)")
press("kill\r"); see("(y or n)"); press("y\r"); see("(gdb)"); press("\x04"))py"),
              Prints("0 True\n"));
}

TEST_P(InputTest, ATerminalsInputMayComeFromAPipe) {
  Command command = Script(1, "test -t 0 && tr a b", {"--pty"});
  command.input = "aaa";
  const Outcome outcome = Execute(command);
  EXPECT_THAT(outcome, Prints("aaabbb"));
}

}  // namespace
}  // namespace muster::test
