// A test's own corner of the machine, and the means to run `muster` in it.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tests/support/process.h"
#include "tests/support/temporary_directory.h"

// On a user's machine the test is skipped with the reason. In CI that is a failure.
#define MUSTER_REQUIRE(condition, reason)           \
  if (!(condition)) {                               \
    if (::muster::test::InCi()) FAIL() << (reason); \
    GTEST_SKIP() << (reason);                       \
  }

namespace muster::test {

using ::testing::HasSubstr;

bool InCi();
bool Exists(const std::string& path);
void WriteScript(const std::string& path, const std::string& text);

// A control group within this process's own, with `limit` in the file that the first or the second
// version of cgroups has for it. Empty if none can be made.
std::string MakeControlGroup(const std::string& resource, const std::string& old_file,
                             const std::string& new_file, const std::string& limit);

// In the build tree.
std::string MusterPath();
std::string ProgramPath(const std::string& name);
// Among what came from conda-forge.
std::string ToolPath(const std::string& path);
std::string SourcePath(const std::string& path);

// What examples/allreduce.c prints, in order.
Words AllreduceLines(int ranks, int ranks_per_node);

MATCHER_P(ExitsWith, status, "") { return arg.status == status; }
MATCHER_P2(FailsWith, status, text, "") {
  return arg.status == status && arg.err.find(text) != std::string::npos;
}
MATCHER_P(Prints, text, "") { return arg.status == 0 && arg.out == text; }

// Names the instances of a test after their parameters.
inline auto ParameterAsName() {
  return [](const ::testing::TestParamInfo<std::string>& each) { return each.param; };
}

// Whatever a test does, it fails if a process or a temporary file is left at its end.
class Sandbox : public ::testing::Test {
 protected:
  Sandbox();
  void TearDown() override;

  std::string PathOf(const std::string& name) const { return directory_.path() + "/" + name; }

  // Any program, in the sandbox's directory and environment.
  Command Inside(Words argv) const;
  Command MusterCommand(const Words& arguments) const {
    return Inside(Words{MusterPath()} + arguments);
  }
  Outcome Muster(const Words& arguments) const { return Execute(MusterCommand(arguments)); }

  // `muster run` of a shell script, and of a scenario of tests/programs/pmix_probe.cc.
  Command Script(int ranks, const std::string& script, const Words& options = {}) const;
  Command Probe(int ranks, const Words& scenario) const;
  // Every rank of a probe says this if all was as it should be.
  void ExpectProbePasses(int ranks, const Words& scenario) const;

  // Prints the rows that a statement finds in the store of that directory.
  Outcome SqlIn(const std::string& state, const std::string& statement) const;

  // Those that descend from the test, by the name that `ps` shows.
  std::vector<pid_t> ProcessesNamed(const std::string& name) const;
  Words Leftovers() const;

  TemporaryDirectory directory_;
  Variables environment_;
};

}  // namespace muster::test
