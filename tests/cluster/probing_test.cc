// What MPI libraries are spared where no node has a fabric or a GPU, and what they are not.

#include "agent/keeper/probing.h"

#include <filesystem>
#include <regex>
#include <set>

#include "tests/cluster/cluster.h"

namespace muster::test {
namespace {

constexpr const char* kAllSpared = "^ofi ^ofi,psm,psm2 ^ucx n\n";
constexpr const char* kNoneSpared = "- - - -\n";

class ProbingTest : public Sandbox {
 protected:
  void SetUp() override {
    MUSTER_REQUIRE(InTestbed(), "a cluster of network namespaces needs root");
    MUSTER_REQUIRE(Exists(Program("openmpi5")) && Exists(Program("mpich5")),
                   "conda-forge's MPI libraries are not installed");
    MUSTER_REQUIRE(keeper::LacksDevices(), "this machine has a fabric or a GPU");
    environment_.insert({{"HOME", directory_.path()}, {"OMPI_MCA_mpi_yield_when_idle", "1"}});
    std::filesystem::create_directory(PathOf(".openmpi"));
    // It gives n2 the directory in $DEVICE.
    WriteScript(PathOf("launch"), R"(#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
host=$1; shift
[ "$host" = n2 ] && [ "$DEVICE" ] || exec on-host "$host" sh -c "$*"
exec on-host n2 sh -c "mount -t tmpfs devices /sys/class && mkdir -p /sys/class/net $DEVICE && $*"
)");
  }

  static std::string Program(const std::string& stack) {
    return ProgramPath("mpi_transports-" + stack);
  }
  Outcome Alone(const Words& options = {}, const std::string& stack = "openmpi5") const {
    return Muster(Words{"run", "-n", "1"} + options + Words{Program(stack)});
  }
  Words OnHosts(const std::string& hosts) const {
    return {"run", "-H", hosts, "--launch-agent", PathOf("launch")};
  }
  void WriteUsersFile(const std::string& text) const {
    WriteScript(PathOf(".openmpi/mca-params.conf"), text);
  }

  // The distinct matches of `choice` in the library's verbose output, on one node and across two.
  void ExpectSameTransports(const std::string& stack, const Words& launcher,
                            const std::regex& choice) const {
    const auto chosen = [&](const Words& start) {
      const Outcome outcome = Execute(Inside(start + Words{"-n", "4", Program(stack)}));
      EXPECT_THAT(outcome, ExitsWith(0));
      const std::string text = outcome.out + outcome.err;
      std::set<std::string> found;
      for (std::sregex_iterator match(text.begin(), text.end(), choice), end; match != end; ++match)
        found.insert(match->str());
      EXPECT_FALSE(found.empty()) << outcome;
      return found;
    };
    for (const std::string hosts : {"n1:4", "n1:2,n2:2"}) {
      EXPECT_EQ(chosen(Words{MusterPath()} + OnHosts(hosts)),
                chosen(Words{"timeout", "-s", "KILL", "60"} + launcher + Words{hosts}));
    }
  }

  void ExpectSameTransportsAsMpirun(const std::string& stack, const Words& mpirun) {
    for (const std::string framework : {"btl", "pml", "osc"})
      environment_["OMPI_MCA_" + framework + "_base_verbose"] = "100";
    ExpectSameTransports(
        stack, mpirun + Words{PathOf("launch"), "--allow-run-as-root", "--bind-to", "none", "-H"},
        std::regex(R"(Using \w+ btl|init of component \w+ returned success|component \w+ selected)"
                   R"(|\w+ component creating window|selected btl: \w+)"));
  }
};

TEST_F(ProbingTest, OpenMpi5EndsUpWithTheTransportsThatItHasUnderMpirun) {
  EXPECT_THAT(Alone(), Prints(kAllSpared));
  ExpectSameTransportsAsMpirun("openmpi5",
                               {ToolPath("openmpi5/bin/mpirun"), "--prtemca", "plm_ssh_agent"});
}

// Debian's file of parameters has exclusions of its own.
TEST_F(ProbingTest, SoDoesOpenMpi4AndTheSitesExclusionsStay) {
  EXPECT_THAT(Alone({}, "openmpi4"), Prints("- ^ofi,psm,psm2 - n\n"));
  ExpectSameTransportsAsMpirun("openmpi4", {"mpirun.openmpi", "--mca", "plm_rsh_agent"});
}

TEST_F(ProbingTest, SoDoesMpich) {
  EXPECT_THAT(Alone({}, "mpich5"), Prints("- - - n\n"));
  environment_["UCX_LOG_LEVEL"] = "info";
  ExpectSameTransports(
      "mpich5", {ToolPath("mpich5/bin/mpiexec"), "-launcher-exec", PathOf("launch"), "-hosts"},
      std::regex(R"(\b(tag|rma|amo|am)\([a-z0-9_/ ]+\))"));
}

TEST_F(ProbingTest, Mpich4FindsTheMachinesTopologyInAFileUnlessTheUserSteersHwloc) {
  const Words job = {
      "run",    "-n",
      "2",      Program("mpich4"),
      "system", "echo $HWLOC_THISSYSTEM $(grep -c 'type=\"Machine\"' ${HWLOC_XMLFILE:-/dev/null})"};
  EXPECT_THAT(Muster(job), Prints("- - - n\n1 1\n"));
  environment_["HWLOC_COMPONENTS"] = "-gl";
  EXPECT_THAT(Muster(job), Prints("- - - n\n0\n"));
}

TEST_F(ProbingTest, AVariableOfTheUsersStaysAndSoDoesATransportThatItAsksFor) {
  EXPECT_THAT(Alone({"--mca", "btl", "^tcp,ofi", "-x", "UCX_MEM_EVENTS=no"}),
              Prints("^tcp,ofi ^ofi,psm,psm2 - no\n"));
  environment_["OMPI_MCA_btl"] = "self";
  EXPECT_THAT(Alone({"-x", "FI_PROVIDER=tcp", "-x", "PSM2_DEVICES=self"}),
              Prints("self - ^ucx n\n"));
  EXPECT_THAT(Alone({"--mca", "mtl_ofi_provider_include", "none"}),
              Prints("self ^psm,psm2 ^ucx n\n"));
}

TEST_F(ProbingTest, SoDoesWhatIsInTheirFiles) {
  WriteUsersFile("# Mine\n\n  btl = self,sm \nmtl=^psm2");
  WriteScript(PathOf("ucx.conf"), "UCX_MEM_MMAP_HOOK_MODE=reloc\n");
  EXPECT_THAT(Alone(), Prints("- ^psm2,ofi,psm ^ucx -\n"));
  WriteUsersFile("btl = ^tcp\nmtl = ^psm # mine\n");
  EXPECT_THAT(Alone(), Prints("^tcp,ofi - ^ucx -\n"));
  WriteUsersFile("opal_btl = self,sm\nompi_pml = ob1\nmtl = ^psm\r\n");
  EXPECT_THAT(Alone(), Prints(kNoneSpared));
}

TEST_F(ProbingTest, TheSitesFileIsTheOneThatOpenMpiReads) {
  WriteScript(PathOf("openmpi-mca-params.conf"), "btl = self,sm\n");
  environment_.insert(
      {{"OPAL_PREFIX", ToolPath("openmpi5")}, {"OPAL_SYSCONFDIR", directory_.path()}});
  EXPECT_THAT(Alone(), Prints("- ^ofi,psm,psm2 ^ucx n\n"));
}

TEST_F(ProbingTest, ParametersThatCannotAllBeKnownAreLeftAlone) {
  const auto spared = [&](const Words& options) {
    return Muster(Words{"run", "--dry-run", "-n", "1"} + options + Words{Program("openmpi5")}).err;
  };
  EXPECT_THAT(spared({}),
              HasSubstr(" gets OMPI_MCA_btl=^ofi OMPI_MCA_mtl=^ofi,psm,psm2 OMPI_MCA_pml=^ucx "
                        "UCX_MEM_EVENTS=n; --probe-transports turns that off\n"));
  EXPECT_EQ(spared({"--probe-transports"}), "");
  EXPECT_EQ(spared({"env"}), "");
  const auto only_ucx = HasSubstr(" gets UCX_MEM_EVENTS=n;");
  EXPECT_THAT(spared({"--mca", "mca_base_param_files", "/dev/null"}), only_ucx);
  for (const char* text : {"--mca btl self\n",
                           "\xef\xbb\xbf"
                           "btl = self\n"}) {
    WriteUsersFile(text);
    EXPECT_THAT(spared({}), only_ucx) << text;
  }
}

TEST_F(ProbingTest, NothingIsSetWithTheFlagOrIfAnyNodeHasADevice) {
  EXPECT_THAT(Alone({"--probe-transports"}, "openmpi4"), Prints(kNoneSpared));
  for (const char* device : {"infiniband/mlx5_0", "cxi/cxi0", "drm/renderD128"}) {
    environment_["DEVICE"] = std::string("/sys/class/") + device;
    EXPECT_THAT(Muster(OnHosts("n1,n2") + Words{Program("openmpi4")}), Prints(kNoneSpared));
  }
}

TEST_F(ProbingTest, NorIsItPassedOnToAJobThatARankStartsOnSuchANode) {
  environment_["DEVICE"] = "/sys/class/infiniband/mlx5_0";
  const Words parent = OnHosts("n1,n2") + Words{"-n", "1", Program("openmpi5")};
  EXPECT_THAT(Muster(parent + Words{"spawn", "n2"}),
              Prints(std::string(kAllSpared) + "child " + kNoneSpared));
  const std::string run = MusterPath() + " run -H n2 --launch-agent " + PathOf("launch") + " ";
  EXPECT_THAT(Muster(parent + Words{"system", run + Program("openmpi4")}),
              Prints(std::string(kAllSpared) + kNoneSpared));
}

}  // namespace
}  // namespace muster::test
