// Muster in the place of mpirun and mpiexec, for scripts and for programs that call those.

#include <csignal>

#include "common/base/posix.h"
#include "tests/support/sandbox.h"

namespace muster::test {
namespace {

using ::testing::ElementsAre;
using ::testing::StartsWith;

class LauncherTest : public Sandbox {
 protected:
  void PutLinksFirst(const std::string& hidden) {
    ASSERT_THAT(Muster({"links", "bin"}), FailsWith(0, "first in PATH"));
    environment_["PATH"] = PathOf("bin") + ":" + hidden + ":/usr/bin:/bin";
  }
  Outcome Shell(const std::string& script) const { return Execute(Inside({"sh", "-c", script})); }
};

TEST_F(LauncherTest, LinksAreMadeAgainAndReplaceNothingElse) {
  PutLinksFirst("");
  EXPECT_THAT(Muster({"links", "bin"}), Prints(""));
  EXPECT_THAT(Shell("mpirun -n 2 echo a; mpiexec -n 1 echo b"), Prints("a\na\nb\n"));
  WriteScript(PathOf("mpiexec"), "mine");
  EXPECT_THAT(Muster({"links", "."}), FailsWith(125, "mpiexec exists"));
  EXPECT_EQ(ReadFile(PathOf("mpiexec")), "mine");
  EXPECT_FALSE(Exists(PathOf("mpirun")));
}

TEST_F(LauncherTest, TheVersionNamesTheMpiWhoseLauncherIsHidden) {
  for (const auto& [stack, name] : Variables{{"mpich5", "MPICH"}, {"openmpi5", "Open MPI"}}) {
    MUSTER_REQUIRE(Exists(ToolPath(stack + "/bin")), stack + " is not installed");
    environment_["PATH"] = "/usr/bin";
    PutLinksFirst(ToolPath(stack + "/bin"));
    EXPECT_THAT(Shell("mpiexec --version").out,
                ::testing::AllOf(StartsWith("muster 0.1.0\n"), HasSubstr(name)));
    // A program that has no MPI of its own is started as that launcher would.
    EXPECT_THAT(Shell("HWLOC_SYNTHETIC='core:3 pu:1' mpiexec echo a"),
                Prints(stack == "mpich5" ? "a\n" : "a\na\na\n"));
  }
}

TEST_F(LauncherTest, AnMpichProgramThatWasStartedAloneSpawns) {
  MUSTER_REQUIRE(Exists(ProgramPath("mpi_dynamic-mpich5")), "mpich5 is not installed");
  PutLinksFirst("");
  environment_.insert(
      {{"MPIR_CVAR_CH4_NETMOD", "ofi"}, {"FI_PROVIDER", "tcp"}, {"FI_TCP_IFACE", "lo"}});
  // The pipe waits for the launcher that the program has started.
  EXPECT_THAT(Shell(ProgramPath("mpi_dynamic-mpich5") + " grandchildren | sort"),
              Prints("merged 3\ntop merged 2\n"));
  EXPECT_THAT(Shell(ProgramPath("mpi_dynamic-mpich5") + " missing | cat"), Prints("refused\n"));
}

TEST_F(LauncherTest, OpenMpisParametersSteerItFromEveryPlace) {
  const std::string script = "echo $A$B$C";
  environment_["C"] = "c";
  ASSERT_THAT(Shell("mkdir .openmpi; printf 'orte_tag_output = 1 # on\r\nmca_base_env_list = "
                    "\"A=f;B=f\"\n' >.openmpi/mca-params.conf"),
              Prints(""));
  EXPECT_THAT(Execute(Script(1, script)), Prints("[1,0]<stdout>: ffc\n"));
  environment_["OMPI_MCA_orte_tag_output"] = "false";
  environment_["OMPI_MCA_mca_base_env_list"] = "A=e;C";
  EXPECT_THAT(Execute(Script(1, script, {"-genvnone"})), Prints("ec\n"));
  WriteScript(PathOf("tune"), "mca_base_env_list_delimiter = +\nmca_base_env_list = A=t;+B=t\n");
  EXPECT_THAT(Execute(Script(1, script, {"--am", "tune"})), Prints("t;tc\n"));
  EXPECT_THAT(Execute(Script(1, script, {"--mca", "mca_base_env_list", "A=1;B=1", "-x", "B=x"})),
              Prints("1xc\n"));
  environment_["OMPI_MCA_orte_fork_agent"] = "valgrind";
  EXPECT_THAT(Execute(Script(1, script)),
              FailsWith(2, "OMPI_MCA_orte_fork_agent is not supported"));
}

TEST_F(LauncherTest, AStatusNeedNotEndTheJobButASignalDoes) {
  const Words options = {"--mca", "orte_abort_on_non_zero_status", "0"};
  EXPECT_THAT(Execute(Script(2, "[ $MUSTER_RANK = 0 ] && exit 3; sleep 0.2; echo on", options)),
              Prints("on\n"));
  EXPECT_THAT(Execute(Script(2, "[ $MUSTER_RANK = 0 ] && kill -9 $$; sleep 600", options)),
              ExitsWith(137));
  const std::string deserts = "echo cmd=init pmi_version=1 pmi_subversion=1 >&31; read reply <&31";
  EXPECT_THAT(Muster(Words{"run", "-n", "1"} + options + Words{"bash", "-c", deserts}),
              FailsWith(1, "MPI_Finalize"));
  EXPECT_THAT(Muster({"run", "-n", "1", "--mca", "orte_allowed_exit_without_sync", "1", "bash",
                      "-c", deserts}),
              Prints(""));
}

TEST_F(LauncherTest, FurtherSignalsAreForwarded) {
  Process run(Script(1,
                     "trap 'echo cpu' XCPU; trap 'echo hup' HUP; echo up; until [ -e end ]; do "
                     "sleep 0.01 & wait; done 2>&-",
                     {"--forward-signals", "SIGXCPU,1"}));
  ASSERT_TRUE(run.AwaitOut("up"));
  run.Signal(SIGHUP);
  ASSERT_TRUE(run.AwaitOut("hup"));
  run.Signal(SIGXCPU);
  ASSERT_TRUE(run.AwaitOut("cpu"));
  WriteScript(PathOf("end"), "");
  EXPECT_THAT(run.Wait(), ExitsWith(0));
}

TEST_F(LauncherTest, OutputFilesAreThoseOfOpenMpi4) {
  EXPECT_EQ(
      Lines(Execute(Script(10, "echo $MUSTER_RANK", {"--output-filename", "logs/"})).out).size(),
      10);
  EXPECT_EQ(ReadFile(PathOf("logs/1/rank.07/stdout")), "7\n");
  const std::string program = ProgramPath("whereabouts-openmpi4");
  MUSTER_REQUIRE(Exists(program), "openmpi4 is not installed");
  EXPECT_THAT(Muster({"run", "-n", "1", "--output-filename", "a%r:nojobid,nocopy", program}),
              Prints(""));
  EXPECT_THAT(ReadFile(PathOf("a%r/rank.0/stdout")).value_or(""), StartsWith("rank 0 "));
}

TEST_F(LauncherTest, EachProgramHasItsOwnCpusAndIsNamedIfItFails) {
  environment_["HWLOC_SYNTHETIC"] = "package:2 core:4 pu:1";
  const Words show = {"sh", "-c", "echo $MUSTER_RANK $OMP_NUM_THREADS"};
  const Words line = Words{"-n", "1", "--cpus-per-rank", "3"} + show +
                     Words{":", "-n", "2", "--cpus-per-rank", "1"} + show +
                     Words{":", "-n", "1", "--bind-to", "none"} + show;
  EXPECT_THAT(Muster(Words{"run", "--dry-run"} + line).out,
              ::testing::ContainsRegex("core 0-2\n.*core 3\n.*core 4\n.*not bound\n"));
  EXPECT_THAT(SortedLines(Muster(Words{"run"} + line).out),
              ElementsAre("0 3", "1 1", "2 1", "3 3"));
  EXPECT_THAT(Muster({"run", "-n", "1", "sleep", "600", ":", "-n", "1", "false"}),
              FailsWith(1, "muster: false: rank 1 on "));
}

}  // namespace
}  // namespace muster::test
