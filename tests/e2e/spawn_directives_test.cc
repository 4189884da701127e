// The directives of PMIx_Spawn, on real children. flags_test.cc has some more.

#include <filesystem>

#include "tests/support/service.h"

namespace muster::test {
namespace {

using ::testing::ContainsRegex;

class SpawnDirectivesTest : public Service {
 protected:
  void SetUp() override {
    environment_["HWLOC_SYNTHETIC"] = "package:2 core:4 pu:1";
    Service::SetUp();
  }

  // Two ranks of the script, as the job after their parent.
  Command Child(const std::string& script, const Words& directives) const {
    return Probe(1, Words{"spawn-with", script} + directives);
  }
  Outcome Spawn(const std::string& script, const Words& directives) const {
    return Execute(Child(script, directives));
  }
};

TEST_F(SpawnDirectivesTest, OfPlacement) {
  const auto map = [&](const Words& directives) {
    return Spawn("true", Words{"pmix.dispmap"} + directives).err;
  };
  EXPECT_THAT(map({"pmix.bindto=core", "pmix.cpulist=5-6"}), ContainsRegex("core 5"));
  EXPECT_THAT(map({"pmix.cpuperproc=2", "pmix.mapper=round_robin"}),
              ContainsRegex("rank 1 .*core 2-3"));
  EXPECT_THAT(map({"pmix.ppr=1:package", "pmix.rankby=span"}), ContainsRegex("rank 1 .*core 4-7"));
  EXPECT_THAT(map({"pmix.rankby=sideways"}), HasSubstr("sideways"));
  EXPECT_THAT(map({"pmix.nolocal"}), HasSubstr("cannot fit"));
  WriteScript(PathOf("hosts"), "nowhere\n");
  EXPECT_THAT(map({"pmix.addhostfile=hosts"}), HasSubstr("nowhere"));
}

TEST_F(SpawnDirectivesTest, OfOpenMpisInfoKeysInEitherForm) {
  const std::string program = ProgramPath("mpi_dynamic-openmpi5");
  MUSTER_REQUIRE(Exists(program), "conda-forge's Open MPI 5 is not installed");
  const Words run = {"run",
                     "-n",
                     "1",
                     "--mca",
                     "pml",
                     "ob1",
                     "--mca",
                     "btl",
                     "self,sm,tcp",
                     "--mca",
                     "btl_tcp_if_include",
                     "lo",
                     program,
                     "spawn-with",
                     "display_map",
                     "true"};
  for (const Words& keys :
       {Words{"PMIX_MAPBY", "package", "PMIX_RANKBY", "slot", "PMIX_BINDTO", "core"},
        {"pmix.mapby", "package", "pmix.bindto", "core"}}) {
    const Outcome outcome = Muster(run + keys);
    EXPECT_THAT(outcome, ExitsWith(0));
    EXPECT_THAT(outcome.err, ContainsRegex("rank 1 .*core 4\n"));
  }
}

TEST_F(SpawnDirectivesTest, OfFilesAndEnvironment) {
  WriteScript(PathOf("data"), "brought\n");
  EXPECT_EQ(
      CountOf(Spawn("cat $MUSTER_JOB_DIR/files/data", {"pmix.preloadfiles=data"}).out, "brought"),
      2);
  EXPECT_THAT(Spawn("true", {"pmix.preloadbin"}).err, HasSubstr("spawn cannot read sh"));
  std::filesystem::copy_file("/bin/sh", PathOf("sh"));
  EXPECT_EQ(CountOf(Spawn("readlink /proc/$$/exe", {"pmix.preloadbin"}).out, "/files/sh\n"), 2);
  EXPECT_THAT(Spawn(ProgramPath("pmix_probe") + " show pmix.pset.nm", {"pmix.pset.nm=ocean"}).out,
              HasSubstr("1 pmix.pset.nm ocean"));
  environment_["GONE"] = "here";
  EXPECT_EQ(CountOf(Spawn("echo [$GONE$PMI_FD]",
                          {"pmix.envar.unset=GONE", "pmix.nonpmi", "pmix.pers=ompi"})
                        .out,
                    "[]"),
            2);
}

TEST_F(SpawnDirectivesTest, OfLife) {
  EXPECT_THAT(Spawn("exit $PMI_RANK", {"pmix.recover"}).err, HasSubstr("goes on without it"));
  EXPECT_EQ(
      CountOf(Spawn("echo try; [ $MUSTER_RESTART_COUNT ]", {"pmix.maxrestarts=1"}).out, "try"), 4);
  Process run(Child("echo again", {"pmix.continuous"}));
  EXPECT_TRUE(run.AwaitOut("again", 4));
}

TEST_F(SpawnDirectivesTest, OfInputAndOutput) {
  Process run(Child("echo [$PMI_RANK $(cat)]", {"pmix.stdin=1"}));
  ASSERT_TRUE(run.AwaitOut("[0 ]"));
  Command attach = MusterCommand({"attach", "--stdin", "2"});
  attach.input = "text";
  EXPECT_THAT(Execute(attach), ExitsWith(0));
  EXPECT_THAT(run.Wait().out, HasSubstr("[1 text]"));
  EXPECT_THAT(Spawn("echo now", {"pmix.iof.ts"}).out, ContainsRegex("Z\\].*now"));
  EXPECT_THAT(Spawn("echo kept", {"pmix.iof.file=log"}), Prints("passed\n"));
  EXPECT_THAT(Execute(Inside({"sh", "-c", "cat log.*.1.out"})), Prints("kept\n"));
}

TEST_F(SpawnDirectivesTest, OfDebugging) {
  const std::string target = Submit(3, kUntilGo);
  EXPECT_EQ(CountOf(Spawn("echo beside", {"pmix.dbg.tgt=" + target}).out, "beside"), 2);
  Go();
  ASSERT_THAT(Muster({"wait", target}), ExitsWith(0));
  Process run(Child("echo on", {"pmix.dbg.exec"}));
  ASSERT_TRUE(Eventually([&] {
    return CountOf(Muster({"why", "5"}).out, "held for a debugger") > 0;
  }));
  ASSERT_THAT(Muster({"release", "5"}), Prints(""));
  EXPECT_EQ(CountOf(run.Wait().out, "on\n"), 2);
}

class EmbeddedSpawnTest : public Sandbox {};

TEST_F(EmbeddedSpawnTest, AChildOversubscribesUnlessToldNotTo) {
  environment_["HWLOC_SYNTHETIC"] = "core:1 pu:1";
  EXPECT_EQ(CountOf(Execute(Probe(1, {"spawn-with", "echo ran"})).out, "ran"), 2);
  EXPECT_THAT(Execute(Probe(1, {"spawn-with", "true", "pmix.noover"})).err,
              HasSubstr("cannot fit"));
}

// The parent has needed no more than a count of the cores.
TEST_F(EmbeddedSpawnTest, AChildOfAnUnboundParentIsPlacedOnTheWholeTopology) {
  const std::string seat =
      Lines(Muster({"run", "-n", "1", "--bind-to", "numa", "--dry-run", "sh"}).out).back();
  EXPECT_THAT(
      Execute(Probe(1, {"spawn-with", "true", "pmix.bindto=numa:overload", "pmix.dispmap"})).err,
      HasSubstr(seat));
}

}  // namespace
}  // namespace muster::test
