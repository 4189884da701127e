#include "tests/support/sandbox.h"

#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "common/base/posix.h"

namespace muster::test {
namespace {

// The processes that have this variable with this value, and their names.
std::map<pid_t, std::string> ProcessesWith(const std::string& variable) {
  std::map<pid_t, std::string> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const pid_t pid = std::atoi(entry.path().filename().c_str());
    if (pid == 0) continue;
    if (ReadFile(entry.path() / "environ").value_or("").find(variable + '\0') == std::string::npos)
      continue;
    const std::string name = ReadFile(entry.path() / "comm").value_or("");
    found[pid] = name.substr(0, name.find('\n'));
  }
  return found;
}

}  // namespace

bool InCi() { return !GetEnv("CI").empty(); }
bool Exists(const std::string& path) { return std::filesystem::exists(path); }
void WriteScript(const std::string& path, const std::string& text) {
  std::filesystem::remove(path);
  ASSERT_TRUE(WriteNewFile(path, text, 0755));
}

std::string MakeControlGroup(const std::string& resource, const std::string& old_file,
                             const std::string& new_file, const std::string& limit) {
  for (const std::string& line : Lines(ReadFile("/proc/self/cgroup").value_or(""))) {
    const bool is_old = line.find(":" + resource + ":") != std::string::npos ||
                        line.find(":" + resource + ",") != std::string::npos;
    if (!is_old && !line.starts_with("0::")) continue;
    std::string group = is_old ? "/sys/fs/cgroup/" + resource : "/sys/fs/cgroup";
    group += line.substr(line.find('/')) + "/muster-test-" + std::to_string(getpid());
    const std::string file = group + "/" + (is_old ? old_file : new_file);
    if (mkdir(group.c_str(), 0700) != 0) continue;
    if (Exists(file) && std::ofstream(file) << limit << std::flush) return group;
    rmdir(group.c_str());
  }
  return "";
}

std::string MusterPath() { return MUSTER_BUILD_DIR "/bin/muster"; }
std::string ProgramPath(const std::string& name) { return MUSTER_BUILD_DIR "/programs/" + name; }
std::string ToolPath(const std::string& path) { return MUSTER_TOOLS_DIR "/" + path; }
std::string SourcePath(const std::string& path) { return MUSTER_SOURCE_DIR "/" + path; }

Words AllreduceLines(int ranks, int ranks_per_node) {
  Words lines;
  for (int rank = 0; rank < ranks; ++rank) {
    std::ostringstream line;
    line << "rank " << rank << " of " << ranks << ", with " << ranks_per_node
         << " on its node: the sum is " << ranks * (ranks - 1) / 2;
    lines.push_back(line.str());
  }
  std::sort(lines.begin(), lines.end());
  return lines;
}

Sandbox::Sandbox()
    : environment_{{"TMPDIR", PathOf("tmp")},
                   {"MUSTER_HOME", PathOf("home")},
                   {"MUSTER_CONTROLLER", ""},
                   {"MUSTER_CERTS", ""},
                   {"MUSTER_INSECURE", ""},
                   {"MUSTER_TEST", directory_.path()},
                   {"XDG_CONFIG_HOME", PathOf("config")},
                   {"HOME", directory_.path()}} {
  std::filesystem::create_directory(PathOf("tmp"));
  std::signal(SIGPIPE, SIG_IGN);
}

void Sandbox::TearDown() {
  EXPECT_TRUE(HasFailure() || Eventually([&] { return Leftovers().empty(); }))
      << ::testing::PrintToString(Leftovers());
  for (const auto& [pid, name] : ProcessesWith("MUSTER_TEST=" + directory_.path()))
    kill(pid, SIGKILL);
}

Command Sandbox::Inside(Words argv) const {
  return {.argv = std::move(argv), .environment = environment_, .directory = directory_.path()};
}

Command Sandbox::Script(int ranks, const std::string& script, const Words& options) const {
  return MusterCommand(Words{"run", "-n", std::to_string(ranks)} + options +
                       Words{"sh", "-c", script});
}

Command Sandbox::Probe(int ranks, const Words& scenario) const {
  return MusterCommand(Words{"run", "-n", std::to_string(ranks), ProgramPath("pmix_probe")} +
                       scenario);
}

void Sandbox::ExpectProbePasses(int ranks, const Words& scenario) const {
  const Outcome outcome = Execute(Probe(ranks, scenario));
  EXPECT_THAT(outcome, ExitsWith(0));
  EXPECT_EQ(Lines(outcome.out), Words(ranks, "passed")) << outcome;
}

Outcome Sandbox::SqlIn(const std::string& state, const std::string& statement) const {
  const std::string program = R"(
import sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
for row in db.execute(sys.argv[2]): print(*row)
db.close())";
  return Execute(Inside({"/usr/bin/python3", "-c", program, state + "/state.db", statement}));
}

std::vector<pid_t> Sandbox::ProcessesNamed(const std::string& name) const {
  std::vector<pid_t> pids;
  for (const auto& [pid, own_name] : ProcessesWith("MUSTER_TEST=" + directory_.path())) {
    if (own_name == name) pids.push_back(pid);
  }
  return pids;
}

Words Sandbox::Leftovers() const {
  Words left;
  for (const auto& [pid, name] : ProcessesWith("MUSTER_TEST=" + directory_.path()))
    left.push_back(name);
  for (const auto& entry : std::filesystem::directory_iterator(PathOf("tmp")))
    left.push_back(entry.path());
  return left;
}

}  // namespace muster::test
