// Nodes coming and going, and jobs across them.

#include <csignal>
#include <filesystem>
#include <regex>

#include "common/base/posix.h"
#include "tests/cluster/cluster.h"

namespace muster::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;

class ClusterJobsTest : public Cluster {
 protected:
  void ExpectNextJobRuns() const {
    EXPECT_TRUE(AwaitIdleNodes(kHosts));
    EXPECT_THAT(Execute(Script(8, "true")), Prints(""));
  }
};

TEST_F(ClusterJobsTest, FillsNodesInOrderWhicheverDaemonStartsFirst) {
  for (int host = kHosts; host >= 1; --host) StartAgent(host);
  ASSERT_TRUE(agents_.at(1).AwaitErr("no controller"));
  StartController();
  ASSERT_TRUE(AwaitIdleNodes(kHosts));
  environment_.insert({{"HOSTNAME", "of-the-caller"}, {"GREETING", "hi"}});
  Command command = Script(
      5, "echo $PMI_RANK $(hostname) $GREETING ${HOSTNAME-} $(cat) | sed s/of-the-caller/LEAKED/");
  command.input = "input";
  const Words lines = SortedLines(Execute(command).out);
  EXPECT_THAT(lines, ElementsAre(ContainsRegex("^0 n1 hi.* input$"), HasSubstr("1 n1 hi"),
                                 HasSubstr("2 n2 hi"), HasSubstr("3 n2 hi"), HasSubstr("4 n3 hi")));
  EXPECT_THAT(lines, ::testing::Each(::testing::Not(HasSubstr("LEAKED"))));
}

TEST_F(ClusterJobsTest, RanksHaveTheVariablesThatScriptsRead) {
  StartAll();
  const std::string script = R"([ $PMI_RANK = 3 ] || exit 0
    echo $OMPI_COMM_WORLD_RANK $OMPI_COMM_WORLD_SIZE $OMPI_COMM_WORLD_LOCAL_RANK \
      $OMPI_COMM_WORLD_LOCAL_SIZE $OMPI_COMM_WORLD_NODE_RANK, $PMIX_RANK ${PMIX_NAMESPACE#*@}, \
      $PMI_SIZE $MPI_LOCALRANKID $MPI_LOCALNRANKS)";
  EXPECT_THAT(Execute(Script(5, script)), Prints("3 5 1 2 1, 3 1, 5 1 2\n"));
}

TEST_F(ClusterJobsTest, AShortNameMatchesAFullOneOnlyWhenItIsUnique) {
  StartController();
  StartAgent(1, {"--name", "twin.east.example"});
  StartAgent(2, {"--name", "twin.west.example"});
  StartAgent(3, {"--name", "solo.east.example"});
  ASSERT_TRUE(AwaitIdleNodes(3));
  WriteScript(PathOf("hosts"), "SOLO\ntwin.west.example\n");
  EXPECT_THAT(SortedLines(Execute(Script(2, "hostname", {"--hostfile", "hosts", "-N", "1"})).out),
              ElementsAre("n2", "n3"));
  EXPECT_THAT(Execute(Script(1, "true", {"-H", "twin"})),
              FailsWith(2, "'twin' could be any of twin.east.example, twin.west.example"));
}

TEST_F(ClusterJobsTest, AJobMayKeepOffTheControllersHost) {
  StartController();
  agents_.try_emplace(0, MusterCommand({"agent", "--listen", "0.0.0.0:0", "--run-dir", "run/head",
                                        "--certs", "agent", "--allow-root"}));
  StartAgent(1);
  ASSERT_TRUE(AwaitIdleNodes(2));
  EXPECT_THAT(Execute(Script(1, "hostname")), Prints("head\n"));
  EXPECT_THAT(Execute(Script(1, "hostname", {"--nolocal"})), Prints("n1\n"));
}

TEST_F(ClusterJobsTest, AJobMayWaitForNodesToJoin) {
  StartController();
  EXPECT_THAT(Execute(Script(4, "true")), FailsWith(125, "no node has registered"));
  Process run(Script(4, "true", {"--wait-for-nodes", "1000"}));
  ASSERT_TRUE(run.AwaitErr("is waiting"));
  StartAgent(1);
  StartAgent(2);
  EXPECT_THAT(run.Wait(), ExitsWith(0));
}

TEST_F(ClusterJobsTest, ASecondAgentOfTheSameNameOrDirectoryIsRefused) {
  StartAll();
  EXPECT_THAT(Execute(AgentCommand(5, {"--name", "n1"})), FailsWith(125, "is registered as 'n1'"));
  EXPECT_THAT(Execute(AgentCommand(1)), FailsWith(125, "is in use by process"));
  ExpectNextJobRuns();
}

TEST_F(ClusterJobsTest, AJobTooBigIsRefused) {
  StartAll();
  EXPECT_THAT(Execute(Script(9, "true")),
              FailsWith(125, "it needs 9 slots, and there are only 8 on 4 nodes"));
  ExpectNextJobRuns();
}

TEST_F(ClusterJobsTest, AProgramOrDirectoryMissingOnOneNodeRollsTheOthersBack) {
  std::filesystem::create_directory(PathOf("software"));
  WriteScript(PathOf("software/solver"), "#!/bin/sh\nexec sleep 1000\n");
  StartAll();
  ASSERT_THAT(Execute(Inside({"nsenter", "--mount", "--target", std::to_string(agents_.at(3).pid()),
                              "mount", "-t", "tmpfs", "empty", PathOf("software")})),
              Prints(""));
  EXPECT_THAT(Muster({"run", "-n", "8", "software/solver"}),
              FailsWith(127, "rank 4 on n3: cannot run 'software/solver': not found"));
  // The probe that asks other nodes for the program may outlast the job by a moment.
  const auto none_left = [&] { return ProcessesNamed("sleep").empty(); };
  EXPECT_TRUE(Eventually(none_left));
  ExpectNextJobRuns();

  std::filesystem::create_directory(PathOf("software/case"));
  EXPECT_THAT(Muster({"run", "-n", "8", "--wdir", "software/case", "sleep", "1000"}),
              FailsWith(125, "rank 4 on n3: cannot enter the working directory"));
  EXPECT_TRUE(Eventually(none_left));
  ExpectNextJobRuns();
}

TEST_F(ClusterJobsTest, GrpcurlFindsTheApiAndIsToldWhatIsMalformed) {
  MUSTER_REQUIRE(Exists(ToolPath("grpcurl/bin/grpcurl")), "conda-forge's grpcurl is not installed");
  StartAll();
  EXPECT_THAT(Lines(Grpcurl({kController, "list"}).out),
              ::testing::IsSupersetOf({"muster.v1.Jobs", "muster.v1.Nodes"}));
  EXPECT_THAT(Grpcurl({kController, "grpc.health.v1.Health/Check"}).out, HasSubstr("\"SERVING\""));
  const auto spawn = [&](const std::string& json) {
    return Grpcurl({"-d", json, kController, "muster.v1.Jobs/Spawn"});
  };
  EXPECT_THAT(spawn(R"({"spec": {"apps": [{"count": 2}]}})").err,
              HasSubstr("InvalidArgument\n  Message: apps[0].argv names no program"));
  const std::string good =
      R"({"request_id": "r", "spec": {"apps": [{"argv": ["true"], "count": 2}]}})";
  EXPECT_THAT(spawn(good).out, HasSubstr(R"("id": "1")"));
  EXPECT_THAT(spawn(good).out, HasSubstr(R"("id": "1")"));
  ExpectNextJobRuns();
}

TEST_F(ClusterJobsTest, GrpcurlPagesThroughJobsAndWatchesOneEnd) {
  MUSTER_REQUIRE(Exists(ToolPath("grpcurl/bin/grpcurl")), "conda-forge's grpcurl is not installed");
  StartAll();
  for (int job = 0; job < 3; ++job) ASSERT_THAT(Muster({"run", "-n", "1", "true"}), Prints(""));
  const auto list = [&](const std::string& token) {
    return Grpcurl({"-d",
                    R"({"page_size": 2, "include_finished": true, "page_token": ")" + token + "\"}",
                    kController, "muster.v1.Jobs/List"})
        .out;
  };
  const std::string first = list("");
  std::smatch token;
  ASSERT_TRUE(std::regex_search(first, token, std::regex(R"re(oken": "(.+)")re"))) << first;
  const std::string second = list(token[1]);
  EXPECT_EQ(CountOf(first, R"("id": )"), 2);
  EXPECT_EQ(CountOf(second, R"("id": )"), 1);
  EXPECT_THAT(second, HasSubstr(R"("id": "3")"));

  ASSERT_THAT(Muster({"submit", "-n", "1", "sleep", "1000"}), Prints("4\n"));
  Process watch(GrpcurlCommand({"-d", R"({"job_id": 4})", kController, "muster.v1.Jobs/Watch"}));
  ASSERT_TRUE(watch.AwaitOut("JOB_STATE_RUNNING")) << watch.err();
  ASSERT_THAT(Muster({"kill", "4"}), ExitsWith(0));
  const Outcome watched = watch.Wait();
  EXPECT_THAT(watched, ExitsWith(0));
  EXPECT_THAT(watched.out, HasSubstr(R"("result")"));
}

TEST_F(ClusterJobsTest, ThePythonExampleSpawnsAJobAndBytesThatAreNoRequestAreRefused) {
  MUSTER_REQUIRE(Exists("/usr/lib/python3/dist-packages/grpc"), "python3-grpcio is not installed");
  OpenToUsers();
  StartAll();
  ASSERT_THAT(
      Execute(Inside({"sh", "-c", "protoc -I \"$0\" --python_out=. \"$0\"/muster/v1/*.proto",
                      SourcePath("protos")})),
      Prints(""));
  environment_.insert({{"PYTHONPATH", directory_.path() + ":" + SourcePath("examples")},
                       {"PYTHONDONTWRITEBYTECODE", "1"},
                       {"no_grpc_proxy", "head"}});
  const Outcome outcome =
      Execute(Inside({"/usr/bin/python3", SourcePath("examples/spawn.py"), "--controller",
                      kController, "--certs", "alice", "-n", "3", "hostname"}));
  EXPECT_THAT(outcome, ExitsWith(0));
  EXPECT_THAT(SortedLines(outcome.out), ElementsAre("n1", "n1", "n2"));
  EXPECT_THAT(
      Execute(Inside(
          {"/usr/bin/python3", "-c",
           "import pathlib, spawn\nchannel = spawn.connect('head:7000', pathlib.Path('alice'))\n"
           "channel.unary_unary('/muster.v1.Jobs/Spawn')(b'\\xff junk')"})),
      FailsWith(1, "malformed message: it is not a muster.v1.SpawnRequest"));
  ExpectNextJobRuns();
}

TEST_F(ClusterJobsTest, ALostNodeFailsItsJobsByNameAndEndsTheirRanksWhenItReturns) {
  StartAll({}, {"--node-timeout", "3"});
  Process run(Script(8, "echo up; exec sleep 1000"));
  ASSERT_TRUE(run.AwaitOut("up", 8));
  agents_.at(3).Signal(SIGSTOP);
  EXPECT_THAT(run.Wait(), FailsWith(125, "node n3 was lost"));
  EXPECT_THAT(Muster({"nodes"}).out, ContainsRegex("n3 +lost"));
  EXPECT_EQ(ProcessesNamed("sleep").size(), 2);
  agents_.at(3).Signal(SIGCONT);
  EXPECT_TRUE(Eventually([&] { return ProcessesNamed("sleep").empty(); }));
  ExpectNextJobRuns();
}

TEST_F(ClusterJobsTest, AKeeperWhoseAgentStaysAwayEndsItsRanks) {
  StartController({"--node-timeout", "3"});
  StartAgent(1, {"--keeper-grace", "0.2"});
  Process run(Script(2, "echo up; exec sleep 1000", {"--wait-for-nodes", "1000"}));
  ASSERT_TRUE(run.AwaitOut("up", 2));
  agents_.erase(1);
  EXPECT_TRUE(Eventually(
      [&] { return ProcessesNamed("sleep").empty() && ProcessesNamed("keeper").empty(); }));
  EXPECT_THAT(run.Wait(), FailsWith(125, "node n1 was lost"));
}

TEST_F(ClusterJobsTest, ADrainedNodeIsPassedOver) {
  StartAll();
  ASSERT_THAT(Muster({"drain", "n1"}), Prints(""));
  EXPECT_THAT(Execute(Script(1, "hostname")), Prints("n2\n"));
  ASSERT_THAT(Muster({"resume", "n1"}), Prints(""));
  EXPECT_THAT(Execute(Script(1, "hostname")), Prints("n1\n"));
}

TEST_F(ClusterJobsTest, WhatWasAcknowledgedSurvivesSigkillOfTheController) {
  StartAll();
  ASSERT_THAT(Muster({"submit", "-n", "8", "sh", "-c",
                      "until [ -e go ]; do sleep 0.01; done; echo $PMI_RANK"}),
              Prints("1\n"));
  ASSERT_THAT(Muster({"submit", "-n", "8", "true"}), Prints("2\n"));
  controller_.reset();
  WriteNewFile(PathOf("go"), "", 0600);
  StartController();
  EXPECT_THAT(Muster({"wait", "2"}), Prints(""));
  EXPECT_THAT(Muster({"wait", "1"}), Prints(""));
  EXPECT_THAT(SortedLines(Muster({"logs", "1"}).out),
              ElementsAre("0", "1", "2", "3", "4", "5", "6", "7"));
}

TEST_F(ClusterJobsTest, OutputAndFinishedJobsAreKeptWithinTheirLimits) {
  StartAll({}, {"--keep-output", "2MiB", "--keep-jobs", "2"});
  ASSERT_THAT(Muster({"submit", "-n", "1", "seq", "3000000"}), Prints("1\n"));
  ASSERT_THAT(Muster({"wait", "1"}), Prints(""));
  const Outcome logs = Muster({"logs", "1"});
  EXPECT_THAT(logs, FailsWith(0, "bytes of output are no longer kept"));
  EXPECT_TRUE(logs.out.ends_with("2999999\n3000000\n"));
  EXPECT_LE(logs.out.size(), 2 << 20);

  for (int job = 0; job < 2; ++job) ASSERT_THAT(Execute(Script(1, "true")), Prints(""));
  EXPECT_TRUE(Eventually([&] { return Muster({"ps", "1"}).status != 0; }));
  EXPECT_FALSE(Exists(PathOf("state/output/1")));
  EXPECT_EQ(Lines(Muster({"ps", "--all"}).out).size(), 3);
}

}  // namespace
}  // namespace muster::test
