// Our map beside that of Open MPI 5's mpirun, on unequal nodes with hardware threads.

#include <regex>

#include "tests/cluster/cluster.h"

namespace muster::test {
namespace {

class MpirunTest : public Sandbox {
 protected:
  void SetUp() override {
    MUSTER_REQUIRE(InTestbed(),
                   "another launcher runs only in private namespaces, which need root");
    MUSTER_REQUIRE(Exists(ToolPath("openmpi5/bin/mpirun")),
                   "conda-forge's Open MPI 5 is not installed");
    WriteScript(PathOf("launch"), R"(#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
host=$1; shift
shape='package:2 numa:1 l3:1 l2:2 core:2 pu:2'
[ "$host" = n1 ] || shape='package:2 numa:1 l3:1 l2:3 core:2 pu:2'
# mpirun draws no map for CPUs that it knows it cannot bind to.
case $* in *prted*) export HWLOC_THISSYSTEM=1;; esac
HWLOC_SYNTHETIC=$shape exec on-host "$host" sh -c "$*"
)");
    WriteScript(PathOf("ranks"), "rank 0=n2 slot=1:0-2\nrank 1=n1 slot=3\nrank 2=n2 slot=0,1\n");
    WriteScript(PathOf("sequence"), "n2\nn1\nn2\n");
  }

  Command With(const Words& launcher, const std::string& options) const {
    const std::string hosts = options.find("hostfile") == std::string::npos ? "-H n1:4,n2:12 " : "";
    return Inside(Words{"timeout", "-s", "KILL", "60", "sh", "-c",
                        "exec \"$@\" " + hosts + options + " true", "-"} +
                  launcher);
  }

  // "RANK NODE CORES" for each rank. The pattern matches a node's name, or a rank and its cores.
  static Words MapIn(const std::string& drawing, const std::regex& pattern) {
    Words map;
    std::string node;
    for (const std::string& line : Lines(drawing)) {
      std::smatch parts;
      if (!std::regex_search(line, parts, pattern)) continue;
      if (parts[1].matched) node = parts[1];
      if (parts[2].matched) map.push_back(parts.str(2) + " " + node + " " + parts.str(3));
    }
    EXPECT_FALSE(map.empty()) << drawing;
    std::sort(map.begin(), map.end());
    return map;
  }

  // It is killed once it has drawn, and what it leaves goes with the test bed.
  Words MapOfMpirun(const std::string& options) const {
    Command command = With({ToolPath("openmpi5/bin/mpirun"), "--allow-run-as-root", "--prtemca",
                            "plm_ssh_agent", PathOf("launch"), "--display", "map"},
                           options);
    command.environment = {{"TMPDIR", directory_.path()}};
    const Process mpirun(command);
    EXPECT_TRUE(mpirun.AwaitOut("\n" + std::string(40, '='))) << mpirun.err();
    return MapIn(mpirun.out(),
                 std::regex(R"(for node: (n\d)|rank: (\d+) Bound: (?:.*core:L(\S+)\]|N/A))"));
  }

  void ExpectSameMaps(const Words& all_options) const {
    const std::regex ours(R"(^(n\d):|rank +(\d+) .*(?:core (\S+)|not bound))");
    for (const std::string& options : all_options) {
      const Outcome plan = Execute(With(
          {MusterPath(), "run", "--launch-agent", PathOf("launch"), "--probe-hosts"}, options));
      EXPECT_EQ(MapIn(plan.out, ours), MapOfMpirun(options)) << options;
    }
  }
};

TEST_F(MpirunTest, AnotherLauncherRunsInsideAJobThatOffersNoPmi) {
  const std::map<std::string, Words> launchers = {
      {"openmpi4", {"mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"}},
      {"mpich4", {"mpiexec.hydra"}}};
  for (const auto& [library, launcher] : launchers) {
    const std::string program = ProgramPath("allreduce-" + library);
    MUSTER_REQUIRE(Exists(program), library + " is not installed");
    const Outcome outcome =
        Muster(Words{"run", "-n", "1", "--pmi", "none", "timeout", "-s", "KILL", "60"} + launcher +
               Words{"-n", "2", program});
    EXPECT_EQ(SortedLines(outcome.out), AllreduceLines(2, 2)) << outcome;
  }
}

TEST_F(MpirunTest, AnotherLauncherRunsInsideARankWithNoFlag) {
  for (const auto& [library, launcher] :
       Variables{{"openmpi4", "mpirun.openmpi"}, {"openmpi5", ToolPath("openmpi5/bin/mpirun")}}) {
    const Outcome outcome =
        Muster({"run", "-n", "1", "timeout", "-s", "KILL", "60", launcher, "--allow-run-as-root",
                "--oversubscribe", "-n", "2", ProgramPath("allreduce-" + library)});
    EXPECT_EQ(SortedLines(outcome.out), AllreduceLines(2, 2)) << outcome;
  }
}

// Muster may answer where OpenPMIx does not.
TEST_F(MpirunTest, TheStandardsCallsAndKeysAreAnsweredAlike) {
  const Words job = {"-H", "n1:2,n2:1", "--bind-to", "core", ProgramPath("pmix_probe"), "standard"};
  const std::string stand_in = SourcePath("bench/ssh-stand-in");
  const Words ours = SortedLines(Muster(Words{"run", "--launch-agent", stand_in} + job).out);
  Command peer = Inside(Words{"timeout", "-s", "KILL", "60", ToolPath("openmpi5/bin/mpirun"),
                              "--allow-run-as-root", "--prtemca", "plm_ssh_agent", stand_in, "-x",
                              "LD_PRELOAD=" + ToolPath("openmpi5/lib/libpmix.so.2")} +
                        job);
  peer.environment = {{"TMPDIR", directory_.path()}};
  const Outcome theirs = Execute(peer);
  ASSERT_EQ(CountOf(theirs.out, "passed"), 3) << theirs;
  // The policies are in PRRTE's own words, and a rank's directory is made only when Open MPI needs
  // one.
  const std::regex may_differ(R"((: -46|unanswered)$|pmix\.(mapby|rankby|bindto|pdir):)");
  for (const std::string& line : Lines(theirs.out))
    EXPECT_TRUE(std::ranges::binary_search(ours, line) || std::regex_search(line, may_differ))
        << line;
}

TEST_F(MpirunTest, MapsAndRanksAlike) {
  ExpectSameMaps({"--map-by core", "-n 9 --map-by package", "-n 9 --map-by package --rank-by slot",
                  "-n 9 --map-by package --rank-by node", "-n 9 --map-by package --rank-by span",
                  "-n 10 --map-by package:span", "-n 7 --map-by package:span --rank-by fill",
                  "-n 10 --map-by l2cache", "-n 6 --map-by node --bind-to core",
                  "-n 6 --map-by core --rank-by node",
                  "--map-by node --bind-to none -n 3 true : -n 4",
                  "--map-by seq --hostfile sequence --bind-to core"});
}

TEST_F(MpirunTest, BindsAlike) {
  ExpectSameMaps({"-n 9 --map-by package --bind-to core", "-n 8 --map-by numa --bind-to l2cache",
                  "-n 6 --bind-to package", "-n 6 --map-by slot --bind-to l2cache",
                  "--map-by ppr:2:package", "--map-by ppr:1:package:pe=3", "-N 3 --bind-to core",
                  "--map-by slot:pe=2", "-n 4 --map-by node:pe=3", "-n 4 --map-by package:pe=2",
                  "-n 3 --map-by pe-list=1,2,5:ordered", "--map-by rankfile:file=ranks"});
}

}  // namespace
}  // namespace muster::test
