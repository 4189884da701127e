// The ways by which ranks reach Muster, other than the shim and PMI-1, and ranks that find none.

#include <csignal>

#include "tests/support/service.h"

namespace muster::test {
namespace {

using ::testing::ElementsAre;

class WaysInTest : public Sandbox {
 protected:
  size_t CountGateways(const Words& job) const {
    Process run(MusterCommand(Words{"run", "-n", "2"} + job));
    EXPECT_TRUE(run.AwaitOut("waiting", 2));
    const size_t count = ProcessesNamed("muster-gateway").size();
    run.Signal(SIGINT);
    run.Wait();
    return count;
  }
};

TEST_F(WaysInTest, OnlyAnMpiWithItsOwnPmixGetsAGateway) {
  MUSTER_REQUIRE(Exists(ProgramPath("mpi_failure-openmpi416")),
                 "conda-forge's Open MPI 4.1.6 is not installed");
  EXPECT_EQ(CountGateways({ProgramPath("mpi_failure-openmpi416"), "hang"}), 1);
  EXPECT_EQ(CountGateways({ProgramPath("mpi_failure-openmpi4"), "hang"}), 0);
}

TEST_F(WaysInTest, TheGatewayServesAnMpiThatHasLostThePreload) {
  for (const std::string stack : {"openmpi4", "openmpi5"}) {
    MUSTER_REQUIRE(Exists(ProgramPath("allreduce-" + stack)), stack + " is not installed");
    for (const Words& way : {Words{"env", "-u", "LD_PRELOAD"},
                             {"env", "LD_PRELOAD=libm.so.6"},
                             {"--pmi", "openpmix"}}) {
      const Outcome outcome =
          Muster(Words{"run", "-n", "3"} + way + Words{ProgramPath("allreduce-" + stack)});
      EXPECT_EQ(SortedLines(outcome.out), AllreduceLines(3, 3)) << outcome;
    }
  }
}

TEST_F(WaysInTest, AnMpiThatHasLostThePreloadSpawnsAndOpensSessions) {
  const std::string program = ProgramPath("mpi_dynamic-openmpi5");
  MUSTER_REQUIRE(Exists(program), "conda-forge's Open MPI 5 is not installed");
  const Words run = {"run",
                     "-n",
                     "2",
                     "--mca",
                     "pml",
                     "ob1",
                     "--mca",
                     "btl",
                     "self,sm,tcp",
                     "--mca",
                     "btl_tcp_if_include",
                     "lo",
                     "env",
                     "-u",
                     "LD_PRELOAD",
                     program};
  EXPECT_THAT(Muster(run + Words{"merge"}), Prints("merged 4\n"));
  // Under mpirun too, OpenPMIx's server takes a rank that closes its first session for missing from
  // the fence of a second.
  const Outcome outcome = Muster(run + Words{"sessions", "once"});
  EXPECT_EQ(Lines(outcome.out), Words(2, "session of 2")) << outcome;
}

TEST_F(WaysInTest, AHelpMessageGetsThroughTheGateway) {
  const std::string program = ProgramPath("allreduce-openmpi5");
  MUSTER_REQUIRE(Exists(program), "conda-forge's Open MPI 5 is not installed");
  const Outcome outcome =
      Muster({"run", "-n", "2", "--mca", "pml", "ob1", "--mca", "btl", "self,sm,tcp", "--mca",
              "btl_tcp_port_min_v4", "70000", "env", "-u", "LD_PRELOAD", program});
  EXPECT_THAT(outcome, FailsWith(0, "70000"));
}

TEST_F(WaysInTest, TheGatewayRunsOpenPmix6ForAnyMpi) {
  environment_["MUSTER_OPENPMIX"] = ToolPath("pmix6/lib/libpmix.so.2");
  for (const std::string stack : {"openmpi4", "openmpi416"}) {
    MUSTER_REQUIRE(
        Exists(environment_["MUSTER_OPENPMIX"]) && Exists(ProgramPath("allreduce-" + stack)),
        "conda-forge's OpenPMIx 6 or " + stack + " is not installed");
    const Outcome outcome =
        Muster({"run", "-n", "2", "--pmi", "openpmix", ProgramPath("allreduce-" + stack)});
    EXPECT_EQ(SortedLines(outcome.out), AllreduceLines(2, 2)) << outcome;
  }
}

TEST_F(WaysInTest, TheJobsDirectoryOutlastsTheFinalizeOfAnMpiWithItsOwnPmix) {
  const std::string program = ProgramPath("allreduce-openmpi416");
  MUSTER_REQUIRE(Exists(program), "conda-forge's Open MPI 4.1.6 is not installed");
  EXPECT_THAT(
      Muster({"run", "-n", "2", "--pmi", "openpmix", "sh", "-c",
              R"("$0" >/dev/null && test -e $MUSTER_JOB_DIR/.muster-topology.xml)", program}),
      Prints(""));
}

TEST_F(WaysInTest, APmixThatIsLinkedStaticallyGetsAGateway) {
  MUSTER_REQUIRE(Exists(ProgramPath("wire_up_static")), "there is no libpmix.a");
  EXPECT_THAT(Muster({"run", "-n", "3", ProgramPath("wire_up_static")}).out, HasSubstr("ranks 3"));
}

TEST_F(WaysInTest, AGatewayWithoutItsLibrarySaysWhatToInstall) {
  environment_["MUSTER_OPENPMIX"] = PathOf("missing.so");
  EXPECT_THAT(Execute(Script(1, "true", {"--pmi", "openpmix"})),
              FailsWith(125, "install OpenPMIx"));
}

TEST_F(WaysInTest, EachModeOffersOnlyItsOwnWay) {
  const auto offered = [&](const std::string& mode) {
    return Execute(Script(1, "echo ${LD_PRELOAD:+shim} ${PMI_FD:+pmi} ${PMIX_SERVER_URI3:+gateway}",
                          {"--pmi", mode}));
  };
  EXPECT_THAT(offered("auto"), Prints("shim pmi gateway\n"));
  EXPECT_THAT(offered("shim"), Prints("shim\n"));
  EXPECT_THAT(offered("pmi"), Prints("pmi\n"));
  EXPECT_THAT(offered("openpmix"), Prints("gateway\n"));
  EXPECT_THAT(
      Execute(Script(1, "env | grep -cE '^(PMI|OMPI_|MPI|LD_PRELOAD)'", {"--pmi", "none"})).out,
      "0\n");
}

TEST_F(WaysInTest, SlurmsPmi2LibraryWiresUp) {
  MUSTER_REQUIRE(Exists(ProgramPath("pmi2_ring")), "libpmi2-0-dev is not installed");
  const Outcome outcome = Muster({"run", "-n", "2", ProgramPath("pmi2_ring")});
  EXPECT_THAT(outcome, ExitsWith(0));
  EXPECT_THAT(SortedLines(outcome.out), ElementsAre("0 of 2: of 1, shared, (vector,(0,1,2))",
                                                    "1 of 2: of 0, shared, (vector,(0,1,2))"));
}

TEST_F(WaysInTest, APmiBarrierOverAGroupWaitsForNoOtherRank) {
  const std::string script = R"(
    ask() { echo "$1" >&$PMI_FD; read -r reply <&$PMI_FD; }
    ask 'cmd=init pmi_version=1 pmi_subversion=2'
    if [ $PMI_RANK = 1 ]; then until [ -e passed ]; do sleep 0.01; done
    else ask 'cmd=barrier_in group=0,2:7'; echo $reply; touch passed; fi
    ask cmd=barrier_in; ask cmd=finalize)";
  const Outcome outcome = Muster({"run", "-n", "3", "bash", "-c", script});
  EXPECT_THAT(outcome, ExitsWith(0));
  EXPECT_EQ(CountOf(outcome.out, "tag=7"), 2) << outcome;
}

TEST_F(WaysInTest, ARankMayRunAJobOfItsOwn) {
  const Words inner = {MusterPath(), "run",     "-n", "2", ProgramPath("pmix_probe"),
                       "wire-up",    "collect", "8",  "1"};
  EXPECT_EQ(CountOf(Muster(Words{"run", "-n", "2"} + inner).out, "passed"), 4);
}

class WaysInServiceTest : public Service {};

TEST_F(WaysInServiceTest, AJobWithinARankDoesNotWaitForeverForThatRanksSlot) {
  EXPECT_THAT(Muster({"run", "-n", "1", MusterPath(), "run", "-n", "3", "echo"}), Prints("\n\n\n"));
  EXPECT_THAT(
      Muster({"run", "-n", "1", MusterPath(), "run", "--nooversubscribe", "-n", "4", "echo"}),
      FailsWith(125, "--oversubscribe"));
}

TEST_F(WaysInServiceTest, AGatewayThatDiesFailsOnlyItsOwnJob) {
  Process doomed(Script(1, kUntilGo, {"--pmi", "openpmix"}));
  ASSERT_TRUE(doomed.AwaitOut("up"));
  const pid_t gateway = ProcessesNamed("muster-gateway").at(0);
  Process other(Script(1, kUntilGo, {"--pmi", "openpmix"}));
  ASSERT_TRUE(other.AwaitOut("up"));
  kill(gateway, SIGKILL);
  EXPECT_THAT(doomed.Wait(), FailsWith(125, "its gateway to OpenPMIx was killed by signal 9"));
  Go();
  EXPECT_THAT(other.Wait(), Prints("up\ndone\n"));
}

}  // namespace
}  // namespace muster::test
