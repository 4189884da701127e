// Inside allocations of PBS, LSF and Grid Engine, whose commands are stand-ins written from their
// manuals.

#include <csignal>
#include <filesystem>

#include "common/base/posix.h"
#include "tests/cluster/cluster.h"

namespace muster::test {
namespace {

using ::testing::ElementsAre;

class BatchSystemsTest : public Sandbox, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    MUSTER_REQUIRE(InTestbed(), "a cluster of network namespaces needs root");
    std::filesystem::create_directory(PathOf("bin"));
    environment_["PATH"] = PathOf("bin") + ":" + std::string(GetEnv("PATH"));
    environment_["HOME"] = directory_.path();
    // A task of PBS has no stdin, no shell and none of its caller's variables, and outlives its
    // caller.
    const std::string task =
        "host=$1; shift; setsid --fork --wait env -i PATH=$PATH TMPDIR=$TMPDIR "
        "MUSTER_TEST=$MUSTER_TEST on-host $host \"$@\" </dev/null >>pbs.log 2>&1";
    const std::string remote_shell = R"(host=$1; shift; exec on-host $host sh -c "$*")";
    if (GetParam() == "Lsf") {
      environment_.insert({{"LSB_JOBID", "7"}, {"LSB_MCPU_HOSTS", "head 1 n2 2 "}});
      Install("blaunch", remote_shell);
    } else if (GetParam() == "GridEngine") {
      WriteScript(PathOf("nodes"), "head 1 all.q@head UNDEFINED\nn2 2 all.q@n2 <NULL>\n");
      environment_.insert({{"JOB_ID", "7"}, {"PE_HOSTFILE", PathOf("nodes")}});
      Install("qrsh", "[ $1$2 = -inherit-V ] || exit; shift 2; " + remote_shell);
    } else {
      WriteScript(PathOf("nodes"), "head\nn2\nn2\n");
      environment_.insert({{"PBS_JOBID", "7.server"}, {"PBS_NODEFILE", PathOf("nodes")}});
      GetParam() == "Pbs" ? Install("pbs_tmrsh", task)
                          : Install("pbsdsh", "[ $1 = -h ] || exit; shift; " + task);
    }
  }

  void Install(const std::string& name, const std::string& script) const {
    WriteScript(PathOf("bin/" + name), "#!/bin/sh\n" + script + "\n");
  }
};

INSTANTIATE_TEST_SUITE_P(Systems, BatchSystemsTest,
                         ::testing::Values("Pbs", "Torque", "Lsf", "GridEngine"),
                         ParameterAsName());

TEST_P(BatchSystemsTest, RanksFillTheAllocation) {
  const Outcome outcome = Muster({"run", "hostname"});
  EXPECT_THAT(SortedLines(outcome.out), ElementsAre("head", "n2", "n2")) << outcome;
  EXPECT_THAT(Execute(Inside({"find", ".", "-name", ".muster-config*"})), Prints(""));
}

TEST_P(BatchSystemsTest, RanksEndWithAKilledCommand) {
  Process run(Script(3, "echo up; exec sleep 1000"));
  ASSERT_TRUE(run.AwaitOut("up", 3)) << run.err();
  run.Signal(SIGKILL);
  EXPECT_TRUE(Eventually([&] { return Leftovers().empty(); }));
}

TEST_P(BatchSystemsTest, AServiceSpansTheAllocation) {
  ASSERT_THAT(Muster({"up"}), Prints(""));
  ASSERT_THAT(Muster({"submit", "hostname"}), Prints("1\n"));
  EXPECT_THAT(SortedLines(Muster({"attach", "1"}).out), ElementsAre("head", "n2", "n2"));
  EXPECT_THAT(Muster({"down"}), Prints(""));
}

}  // namespace
}  // namespace muster::test
