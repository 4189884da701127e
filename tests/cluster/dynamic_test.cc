// Jobs that spawn and meet each other across nodes.

#include <csignal>

#include "tests/cluster/cluster.h"
#include "tests/support/dynamic_mpi.h"
#include "tests/support/service.h"

namespace muster::test {
namespace {

class ClusterDynamicMpiTest : public DynamicMpi<Cluster> {
 protected:
  void SetUp() override {
    MUSTER_REQUIRE(Exists(Program()), GetParam() + " is not installed; see scripts/install-deps");
    UseInterface("eth0");
    Cluster::SetUp();
    // Every rank has a host of its own.
    if (!IsSkipped() && !HasFailure()) StartAll({"--slots", "1"});
  }
};

INSTANTIATE_TEST_SUITE_P(Stacks, ClusterDynamicMpiTest, SpawningStacks(), ParameterAsName());

TEST_P(ClusterDynamicMpiTest, SpawnsInEveryWayAndMeetsByName) {
  ExpectSpawningWorks();
  ExpectTwoLaunchesMeet();
  if (GetParam() == "openmpi5") ExpectRecovery(kHosts);
}

TEST_P(ClusterDynamicMpiTest, SpawnsAndMeetsWithTheLibrarysOwnChoiceOfTransport) {
  std::erase_if(environment_, [](const auto& variable) {
    return variable.first.starts_with("FI_") || variable.first.starts_with("MPIR_") ||
           variable.first.starts_with("OMPI_MCA_btl") || variable.first == "OMPI_MCA_pml";
  });
  EXPECT_THAT(Execute(Scenario(2, {"merge"})).out, HasSubstr("merged 4\n"));
  // Under any launcher, the address that UCX gives MPICH is too long for the name of a port.
  if (GetParam() != "mpich5") ExpectTwoLaunchesMeet();
}

class ClusterDynamicTest : public Cluster {};

TEST_F(ClusterDynamicTest, NamesEventsAndGroupsBehaveAsOnOneNode) {
  StartAll();
  for (const std::string scenario :
       {"names", "first-read", "notify", "groups", "group-data", "queries"}) {
    SCOPED_TRACE(scenario);
    ExpectProbePasses(5, {scenario});
  }
  EXPECT_EQ(CountOf(Execute(Probe(1, {"spawn"})).out, "passed"), 4);
  EXPECT_THAT(Muster({"run", "-n", "6", "--recoverable", ProgramPath("pmix_probe"), "survive"}),
              Prints("passed\npassed\npassed\npassed\npassed\n"));
}

TEST_F(ClusterDynamicTest, WholeNodesAreAllocatedAndReleased) {
  StartAll();
  Process run(Probe(1, {"allocate-nodes", "3"}));
  ASSERT_TRUE(run.AwaitOut("n2,n3,n4\npaused")) << run.err();
  Process other(Script(7, "true"));
  ASSERT_TRUE(other.AwaitErr("1 of 8"));
  WriteScript(PathOf("go"), "");
  EXPECT_THAT(other.Wait(), ExitsWith(0));
  WriteScript(PathOf("released"), "");
  EXPECT_THAT(run.Wait(), ExitsWith(0));
}

TEST_F(ClusterDynamicTest, GatewaysRelayDirectModexAndEvents) {
  StartAll();
  const Words run = {"run", "-n", "5", "--pmi", "openpmix", ProgramPath("pmix_probe")};
  EXPECT_EQ(CountOf(Muster(run + Words{"wire-up", "direct", "100", "1"}).out, "passed"), 5);
  EXPECT_EQ(CountOf(Muster(run + Words{"announce"}).out, "passed"), 5);
  EXPECT_THAT(Muster({"run", "-N", "1", "-n", "2", "--pmi", "openpmix", ProgramPath("pmix_probe"),
                      "later-commits"}),
              Prints("passed\npassed\n"));
}

TEST_F(ClusterDynamicTest, OpenShmemRunsOnOneNodeAndAcrossNodes) {
  MUSTER_REQUIRE(Exists(ProgramPath("shmem_ring")), "conda-forge's Open MPI 5 is not installed");
  StartAll();
  for (const char* mapping : {"slot", "node"}) {
    // Under any launcher, the library crashes if random addresses give two ranks unlike segments.
    const Outcome outcome =
        Muster({"run", "-n", "2", "--map-by", mapping, "setarch", "-R", ProgramPath("shmem_ring")});
    EXPECT_EQ(SortedLines(outcome.out), (Words{"0 after 1", "1 after 0"})) << outcome;
  }
}

TEST_F(ClusterDynamicTest, Pmi2WiresUpAcrossNodes) {
  MUSTER_REQUIRE(Exists(ProgramPath("pmi2_ring")), "libpmi2-0-dev is not installed");
  StartAll();
  EXPECT_THAT(Muster({"run", "-n", "4", ProgramPath("pmi2_ring")}).out,
              HasSubstr("3 of 4: of 0, shared, (vector,(0,2,2))"));
}

TEST_F(ClusterDynamicTest, WhyGathersWhatEachNodeKnows) {
  StartAll();
  Process run(Probe(5, {"wire-up", "collect", "8", "2", "go"}));
  ASSERT_TRUE(run.AwaitOut("paused"));
  EXPECT_TRUE(Eventually([&] {
    return Muster({"why", "1"})
        .out.starts_with(
            "rank 4 on n3 has not reached the call that others wait in, which is usually "
            "MPI_Finalize\nranks 0-3 have waited");
  }));
  WriteScript(PathOf("go"), "");
  EXPECT_THAT(run.Wait(), ExitsWith(0));
}

TEST_F(ClusterDynamicTest, WhyAnswersOverTheApiThoughANodeIsSilent) {
  MUSTER_REQUIRE(Exists(ToolPath("grpcurl/bin/grpcurl")), "conda-forge's grpcurl is not installed");
  StartAll({}, {"--node-timeout", "1000"});
  Process run(Script(4, kUntilGo));
  ASSERT_TRUE(run.AwaitOut("up", 4));
  agents_.at(2).Signal(SIGSTOP);
  const std::string why =
      Grpcurl({"-d", R"({"job_id": 1})", kController, "muster.v1.Jobs/Why"}).out;
  EXPECT_THAT(why, HasSubstr("n2, which has ranks 2-3, does not answer"));
  EXPECT_THAT(why, HasSubstr("ranks 0-1 on n1 have not called MPI_Init"));
  agents_.at(2).Signal(SIGCONT);
  WriteScript(PathOf("go"), "");
  EXPECT_THAT(run.Wait(), ExitsWith(0));
}

TEST_F(ClusterDynamicTest, APmiSpawnGoesToTheHostThatIsNamed) {
  StartAll();
  const std::string request =
      "mcmd=spawn\nnprocs=1\nexecname=hostname\ntotspawns=1\nspawnssofar=1\nargcnt=0\n"
      "info_num=1\ninfo_key_0=host\ninfo_val_0=n3\nendcmd\n";
  EXPECT_THAT(Muster({"run", "-n", "1", "bash", "-c",
                      "printf %s \"$0\" >&$PMI_FD; head -1 <&$PMI_FD | grep -q rc=0", request}),
              Prints("n3\n"));
}

TEST_F(ClusterDynamicTest, AChildBeginsWhereItsParentStoppedOrOnTheHostThatIsNamed) {
  StartAll();
  const auto spawn = [&](const std::string& host) {
    return SortedLines(Execute(Probe(3, {"spawn-command", "2", host, "hostname"})).out);
  };
  EXPECT_EQ(spawn(""), (Words{"n2", "n3", "passed", "passed", "passed"}));
  EXPECT_EQ(spawn("n4"), (Words{"n4", "n4", "passed", "passed", "passed"}));
}

TEST_F(ClusterDynamicTest, EachUserHasNamesOfTheirOwn) {
  StartAll();
  ASSERT_THAT(Muster({"publish", "key", "of root"}), Prints(""));
  EXPECT_THAT(Muster({"lookup", "--certs", "alice", "key"}), FailsWith(125, "is not published"));
  EXPECT_THAT(Muster({"publish", "--certs", "alice", "key", "of alice"}), Prints(""));
  EXPECT_THAT(Muster({"lookup", "key"}), Prints("of root\n"));
}

TEST_F(ClusterDynamicTest, AToolJoinsRunningJobsAndReadsWhatTheyHavePosted) {
  MUSTER_REQUIRE(Exists(ToolPath("grpcurl/bin/grpcurl")), "conda-forge's grpcurl is not installed");
  StartAll();
  Process run(Probe(3, {"wire-up", "direct", "4", "2", "go"}));
  ASSERT_TRUE(run.AwaitOut("paused"));
  const auto call = [&](const std::string& method, const std::string& request) {
    return Grpcurl({"-d", request, kController, "muster.v1.Jobs/" + method}).out;
  };
  EXPECT_THAT(call("Connect", R"({"job_ids": [1]})"), HasSubstr(R"("node": "n2")"));
  EXPECT_THAT(call("ReadPosted", R"({"job_id": 1, "rank": 2})"), HasSubstr(R"("key": "card")"));
  WriteScript(PathOf("go"), "");
  EXPECT_THAT(run.Wait(), ExitsWith(0));
}

}  // namespace
}  // namespace muster::test
