// The tools of an MPIJob's pods, without Kubernetes. The head is the launcher, and each host is a
// worker whose agent has another user than its ranks.

#include <csignal>

#include "common/base/posix.h"
#include "tests/cluster/cluster.h"

namespace muster::test {
namespace {

Words AsUser(const std::string& user) {
  return {"setpriv", "--reuid", user, "--regid", user, "--clear-groups"};
}

class PodTest : public Cluster {
 protected:
  void SetUp() override {
    Cluster::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    OpenToUsers();
    ASSERT_THAT(Execute(Inside({"sh", "-ec", R"(
        for pod in head n1 n2; do
          opt/libexec/muster/muster-pod --install $pod/tools MUSTER_CERTS=$PWD/admin \
            MUSTER_CONTROLLER=$MUSTER_CONTROLLER
          mkdir -m 777 $pod/run
        done
        chmod -R a+rX agent admin
        printf 'n1 slots=2\nn2 slots=2\n' >hostfile
        touch termination-log)"})),
                Prints(""));
  }

  void TearDown() override {
    EXPECT_TRUE(HasFailure() || Eventually([&] { return ProcessesNamed("shepherd").empty(); }));
    for (auto& [host, container] : containers_) container.Signal(SIGTERM);
    for (auto& [host, container] : containers_) EXPECT_THAT(container.Wait(), ExitsWith(0));
    Cluster::TearDown();
  }

  void StartSidecar(int host, const std::string& user = "65532", const Words& options = {}) {
    const std::string name = "n" + std::to_string(host);
    agents_.erase(host);
    agents_.try_emplace(
        host, Inside(Words{"on-host", name} + AsUser(user) +
                     Words{agent_program_, "agent", "--sidecar", "--listen", "0.0.0.0:0", "--slots",
                           "2", "--users", "*", "--certs", "agent", "--run-dir", name + "/run"} +
                     options));
  }

  void StartContainer(int host, const std::string& user,
                      const std::string& script = "exec sshd -De -f /no/config") {
    const std::string name = "n" + std::to_string(host);
    Command command = Inside(Words{"on-host", name} + AsUser(user) +
                             Words{PathOf(name + "/tools/bin/launch"), "sh", "-c", script});
    command.environment["K_MPI_JOB_ROLE"] = "worker";
    command.environment["HOME"] = PathOf("tmp");
    containers_.try_emplace(host, command);
  }

  void StartPods(const std::string& user = "4001") {
    StartController();
    for (const int host : {1, 2}) {
      StartSidecar(host);
      StartContainer(host, user);
    }
  }

  Command Launcher(const std::string& script) const {
    Command command = Inside({PathOf("head/tools/bin/launch"), "sh", "-c", script});
    command.environment["K_MPI_JOB_ROLE"] = "launcher";
    command.environment["MUSTER_POD_HOSTFILE"] = PathOf("hostfile");
    command.environment["OMPI_MCA_orte_default_hostfile"] = PathOf("hostfile");
    command.environment["MUSTER_POD_TERMINATION_LOG"] = PathOf("termination-log");
    return command;
  }
  Outcome Launch(const std::string& script) const { return Execute(Launcher(script)); }

  void ExpectAllreduceUnder(const std::string& launcher, const std::string& stack) {
    StartPods("0");
    const Outcome outcome =
        Launch("timeout -s KILL 80 " + launcher + " -n 4 " + ProgramPath("allreduce-" + stack));
    EXPECT_THAT(outcome, ExitsWith(0));
    EXPECT_EQ(SortedLines(outcome.out), AllreduceLines(4, 2));
  }

  std::map<int, Process> containers_;
};

TEST_F(PodTest, MpirunWaitsForAllElseAndRanksAreTheContainersOwn) {
  Process launcher(Launcher("exec mpirun sh -c 'echo $(hostname) $(id -u) $K_MPI_JOB_ROLE'"));
  StartContainer(1, "4001");
  StartSidecar(2);
  StartController();
  StartSidecar(1);
  ASSERT_TRUE(launcher.AwaitErr("waiting for 1 of 2 workers: n2."));
  StartContainer(2, "0");
  EXPECT_EQ(SortedLines(launcher.Wait().out),
            (Words{"n1 4001 worker", "n1 4001 worker", "n2 0 worker", "n2 0 worker"}));
}

TEST_F(PodTest, RanksOfAnotherUserThanTheAgentsOutliveIt) {
  StartPods();
  Process launcher(Launcher("exec mpiexec -n 4 opt/pmix_probe exchange-until stop"));
  ASSERT_TRUE(GoesOn(launcher));
  StartSidecar(1);
  ASSERT_TRUE(GoesOn(launcher));
  Stop(launcher);
}

TEST_F(PodTest, TheKeeperServesNoOtherUsersAgent) {
  StartController();
  StartContainer(1, "4001");
  ASSERT_TRUE(Eventually([&] { return Exists(PathOf("n1/run/keeper.sock")); }));
  StartSidecar(1, "4002");
  EXPECT_TRUE(agents_.at(1).AwaitErr("no keeper at"));
  EXPECT_THAT(Muster({"nodes"}).out, ::testing::Not(HasSubstr("n1")));
}

TEST_F(PodTest, TheCauseOfAFailureIsLeftForKubernetes) {
  StartPods();
  const auto message = [&] { return ReadFile(PathOf("termination-log")).value_or(""); };
  EXPECT_THAT(Launch("mpirun sh -c '[ $MUSTER_RANK != 3 ] || kill -SEGV $$'"), ExitsWith(139));
  EXPECT_THAT(message(), HasSubstr("rank 3 on n2 was killed by signal 11"));
  EXPECT_THAT(Launch("muster why 1").out, HasSubstr("rank 3 on n2"));
  EXPECT_THAT(Launch("mpirun --nooversubscribe -n 5 true"), FailsWith(125, "slots"));
  EXPECT_THAT(message(), HasSubstr("slots"));
  EXPECT_THAT(Launch("mpirun --nonsense true"), FailsWith(2, "nonsense"));
  EXPECT_THAT(message(), HasSubstr("nonsense"));
  EXPECT_THAT(Launch("mpirun true"), Prints(""));
  EXPECT_EQ(message(), "");
}

// The kubelet ends the launcher's container first, and then stops its sidecar.
TEST_F(PodTest, RanksEndWithTheLaunchersPod) {
  StartController({"--in-mpijob"});
  StartSidecar(1, "65532", {"--in-mpijob"});
  StartContainer(1, "4001");
  Process launcher(Launcher("echo n1 >hostfile; exec mpirun sh -c 'echo up; exec sleep 1000'"));
  ASSERT_TRUE(launcher.AwaitOut("up"));
  launcher.Signal(SIGKILL);
  launcher.Wait();
  controller_->Signal(SIGTERM);
  EXPECT_THAT(controller_->Wait(), ExitsWith(0));
  EXPECT_TRUE(Eventually([&] { return ProcessesNamed("sleep").empty(); }));
  StartController();
}

TEST_F(PodTest, RanksDoNotGoOnForEverWhenTheLaunchersNodeHasGone) {
  StartController({"--in-mpijob"});
  StartSidecar(1, "65532", {"--in-mpijob", "--keeper-grace", "3"});
  StartContainer(1, "4001");
  Process launcher(Launcher("echo n1 >hostfile; exec mpirun sh -c 'echo up; exec sleep 1000'"));
  ASSERT_TRUE(launcher.AwaitOut("up"));
  controller_.reset();
  EXPECT_TRUE(Eventually([&] { return ProcessesNamed("sleep").empty(); }));
  StartController();
  EXPECT_THAT(launcher.Wait(), FailsWith(125, "n1 could not reach the launcher's pod"));
}

TEST_F(PodTest, MpirunTakesTheWorkersThatAreListedWhenItsWaitEnds) {
  StartController();
  StartSidecar(1);
  StartContainer(1, "4001");
  Process launcher(Launcher("exec mpirun hostname"));
  ASSERT_TRUE(launcher.AwaitErr("waiting for 1 of 2 workers"));
  EXPECT_THAT(Launch("echo n1 slots=2 >fewer; mv fewer hostfile"), Prints(""));
  EXPECT_EQ(launcher.Wait().out, "n1\nn1\n");
}

TEST_F(PodTest, OnTheHostsNetworkLocalhostIsStillThePodsOwnNode) {
  StartPods();
  EXPECT_THAT(Launch("export MUSTER_POD_NODE=n2; ssh localhost hostname; "
                     "mpirun -H localhost -n 1 hostname"),
              Prints("n2\nn2\n"));
}

TEST_F(PodTest, HydrasVariablesReachTheRanksButNotThoseOfTheAccount) {
  StartPods();
  EXPECT_THAT(
      Launch("HYDRA_HOST_FILE=hostfile LC_TIME=C VIRTUAL_ENV=/v LD_PRELOAD=libm.so.6 HOME=/ "
             "mpiexec -n 1 sh -c 'echo $LC_TIME $VIRTUAL_ENV $HOME; "
             "echo $LD_PRELOAD | grep -o \"lib[a-z]*.so.[26]\" | sort'"),
      Prints("C /v " + PathOf("tmp") + "\nlibm.so.6\nlibpmix.so.2\n"));
}

TEST_F(PodTest, ThePortsOfSshdTakeConnections) {
  StartController();
  StartSidecar(1);
  StartSidecar(2);
  StartContainer(1, "4001", "exec sshd -D -p 2200");
  StartContainer(2, "4001", R"(printf '#Port 2200\r\n port 2201\r\n' >tmp/config
                               exec sshd -D -f tmp/config -o Port=2202)");
  EXPECT_THAT(Launch("mpirun true; for at in 1/2200 2/2200 2/2201 2/2202; do "
                     "bash -c \"cat </dev/tcp/10.77.0.$at\" 2>/dev/null && echo $at; done"),
              Prints("1/2200\n2/2201\n2/2202\n"));
  unlink(PathOf("tmp/config").c_str());
}

TEST_F(PodTest, TheEndOfAWorkersContainerEndsMpirunAtOnce) {
  StartController();
  StartSidecar(1, "65532", {"--in-mpijob"});
  StartContainer(1, "4001");
  Process launcher(Launcher("echo n1 >hostfile; exec mpirun sh -c 'echo up; exec sleep 1000'"));
  ASSERT_TRUE(launcher.AwaitOut("up"));
  // They go at one moment, so the shepherd has no time to report anything.
  const pid_t shepherd = ProcessesNamed("shepherd").at(0);
  kill(shepherd, SIGSTOP);
  kill(ProcessesNamed("keeper").at(0), SIGKILL);
  EXPECT_THAT(launcher.Wait(), FailsWith(125, "node n1 was lost: its container has ended"));
  kill(shepherd, SIGCONT);
  // The agent has started afresh, and has found the socket that is left.
  EXPECT_TRUE(agents_.at(1).AwaitErr("Connection refused; waiting"));
  containers_.clear();
}

TEST_F(PodTest, MpirunFindsItsWorkersInAClearedEnvironment) {
  StartPods();
  EXPECT_THAT(Launch("mpirun true && env -i $(command -v mpirun) -H n2 /bin/hostname"),
              Prints("n2\n"));
}

TEST_F(PodTest, WorkersKeepTheirVariablesTheirGpusAndTheirLimits) {
  StartController();
  StartSidecar(1);
  StartContainer(1, "4001", "ulimit -Sn 700; A=own B=own CUDA_VISIBLE_DEVICES=1 exec sshd -D");
  EXPECT_THAT(Launch("echo n1 >hostfile; ulimit -Sn 600; export MUSTER_POD_WORKERS_VARIABLES=A,B; "
                     "A=a B=b C=c CUDA_VISIBLE_DEVICES= mpirun -n 1 -x B "
                     "sh -c 'echo $A $B $C $CUDA_VISIBLE_DEVICES $(ulimit -n)'"),
              Prints("own b c 1 700\n"));
}

TEST_F(PodTest, OneMpirunDoesNotQueueBehindAnother) {
  StartPods();
  EXPECT_THAT(Launch("mpirun sh -c 'touch tmp/up; until [ -e tmp/go ]; do sleep 0.01; done' & "
                     "until [ -e tmp/up ]; do sleep 0.01; done; mpirun -n 4 touch tmp/go; wait; "
                     "rm tmp/up tmp/go"),
              Prints(""));
}

TEST_F(PodTest, WhatNeedsNoWorkerDoesNotWaitForOne) {
  EXPECT_THAT(Launch("mpirun --version").out, HasSubstr("muster"));
  EXPECT_THAT(Launch("mpirun -H localhost:2 hostname"), Prints("head\nhead\n"));
  EXPECT_THAT(Launch("sshd -t"), Prints(""));
  EXPECT_THAT(Launch("echo '# none' >hostfile; mpirun -n 2 hostname"), Prints("head\nhead\n"));
  EXPECT_THAT(Launch("HYDRA_HOST_FILE=hostfile mpiexec -n 1 hostname"), Prints("head\n"));
}

TEST_F(PodTest, SshdGoesIntoTheBackgroundOnceAndKeepsWhatWasSetUp) {
  StartController();
  StartSidecar(1);
  StartContainer(1, "4001", "export STEP=first; sshd -p 22; STEP=second sshd; echo started");
  EXPECT_THAT(containers_.at(1).Wait(), Prints("started\n"));
  EXPECT_THAT(Launch("ssh n1 echo '$STEP'"), Prints("first\n"));
  const std::vector<pid_t> keepers = ProcessesNamed("keeper");
  ASSERT_EQ(keepers.size(), 1);
  kill(keepers.front(), SIGTERM);
  EXPECT_THAT(agents_.at(1).Wait(), ExitsWith(0));
}

// As `service ssh start` does. On the second host, no process has the container's variables.
TEST_F(PodTest, RanksGetTheirEnvironmentBackIfSshdIsStartedWithout) {
  StartController();
  for (const int host : {1, 2}) StartSidecar(host);
  StartContainer(1, "4001", "env -i $(command -v sshd); :");
  StartContainer(2, "0", "exec env -i $(command -v sshd) -D");
  EXPECT_THAT(Launch("ssh n1 'echo $K_MPI_JOB_ROLE $HOME'; ssh n2 'echo $HOME'"),
              Prints("worker " + PathOf("tmp") + "\n/root\n"));
  kill(ProcessesNamed("keeper").at(0), SIGTERM);
  containers_.at(2).Signal(SIGTERM);
  for (auto& [host, agent] : agents_) EXPECT_THAT(agent.Wait(), ExitsWith(0));
}

TEST_F(PodTest, SshPassesInputOutputAndStatusButNoVariables) {
  StartPods();
  EXPECT_THAT(Launch("echo in | MINE=1 ssh -xo A=b -p22 me@n2.job.space.svc -q "
                     "'cat; hostname; echo $MINE$PMIX_RANK$PMI_FD$LD_PRELOAD.'"),
              Prints("in\nn2\n.\n"));
  const Outcome failed = Launch("ssh n1 'echo oops >&2; exit 7'");
  EXPECT_EQ(failed.status, 7);
  EXPECT_EQ(failed.err, "oops\n");
  // More at once than the worker has slots.
  EXPECT_THAT(Launch("ssh -n 10.77.0.1 ssh n1 ssh localhost hostname"), Prints("n1\n"));
  EXPECT_THAT(Launch("ssh n3 true"), FailsWith(255, "no node named 'n3'"));
}

TEST_F(PodTest, ScpCopiesBothWays) {
  MUSTER_REQUIRE(Exists("/usr/lib/openssh/sftp-server"), "OpenSSH's sftp-server is not installed");
  StartPods("0");
  EXPECT_THAT(
      Launch("echo data >file; scp -S head/tools/bin/ssh file n1:there && "
             "scp -S head/tools/bin/ssh n1:there back && cat tmp/there back && rm tmp/there"),
      Prints("data\ndata\n"));
}

TEST_F(PodTest, AnMpichProgramFillsTheWorkersThoughTheManifestNamesNoMpi) {
  MUSTER_REQUIRE(Exists(ProgramPath("allreduce-mpich5")), "MPICH 5 is not installed");
  StartPods("0");
  EXPECT_EQ(SortedLines(Launch("mpirun " + ProgramPath("allreduce-mpich5")).out),
            AllreduceLines(4, 2));
}

TEST_F(PodTest, AnImageThatCannotLoadTheShimUsesItsOwnMpirun) {
  MUSTER_REQUIRE(Exists(ProgramPath("allreduce-mpich5")), "MPICH 5 is not installed");
  StartPods("0");
  const Outcome outcome = Launch(
      "sed -i s/GLIBC_2.34/GLIBC_9.34/ head/tools/libexec/muster/libpmix.so.2; "
      "PATH=$PWD/head/tools/bin:" +
      ToolPath("mpich5/bin") +
      ":$PATH timeout -s KILL 80 "
      "mpiexec -launcher-exec $PWD/head/tools/bin/ssh -hosts n1:2,n2:2 -n 4 " +
      ProgramPath("allreduce-mpich5"));
  EXPECT_THAT(outcome.err, HasSubstr("running its " + ToolPath("mpich5/bin/mpiexec")));
  EXPECT_EQ(SortedLines(outcome.out), AllreduceLines(4, 2));
}

TEST_F(PodTest, OpenMpi4sOwnMpirunReachesTheWorkers) {
  MUSTER_REQUIRE(Exists(ProgramPath("allreduce-openmpi4")), "Open MPI 4 is not installed");
  ExpectAllreduceUnder(
      "/usr/bin/mpirun.openmpi --allow-run-as-root --bind-to none --mca plm_rsh_no_tree_spawn 1",
      "openmpi4");
}

TEST_F(PodTest, OpenMpi5sOwnMpirunReachesTheWorkers) {
  MUSTER_REQUIRE(Exists(ProgramPath("allreduce-openmpi5")), "Open MPI 5 is not installed");
  ExpectAllreduceUnder(
      ToolPath("openmpi5/bin/mpirun") + " --allow-run-as-root --bind-to none --hostfile hostfile",
      "openmpi5");
}

TEST_F(PodTest, HydraReachesTheWorkers) {
  MUSTER_REQUIRE(Exists(ProgramPath("allreduce-mpich5")), "MPICH 5 is not installed");
  ExpectAllreduceUnder(ToolPath("mpich5/bin/mpiexec.hydra") + " -launcher-exec " +
                           PathOf("head/tools/bin/ssh") + " -hosts n1:2,n2:2",
                       "mpich5");
}

}  // namespace
}  // namespace muster::test
