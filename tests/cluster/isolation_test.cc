// What a root agent, or another user, must not pass on to a job.

#include <csignal>

#include "tests/cluster/cluster.h"

namespace muster::test {
namespace {

using ::testing::AllOf;
using ::testing::Not;

class IsolationTest : public Cluster {
 protected:
  void SetUp() override {
    Cluster::SetUp();
    if (IsSkipped() || HasFailure()) return;
    OpenToUsers();
    Issue("user:bob", "bob");
    StartController();
  }

  void StartAgentWith(const Variables& variables, const Words& options = {},
                      const Words& prefix = {}) {
    Command agent = AgentCommand(1, options);
    agent.argv = prefix + agent.argv;
    agent.environment.insert(variables.begin(), variables.end());
    ASSERT_TRUE(agents_.try_emplace(1, agent).first->second.AwaitErr("registered"));
  }

  Command ScriptOf(const std::string& user, const std::string& script) const {
    return CommandAs(user, {"run", "-n", "1", "sh", "-c", script});
  }
};

TEST_F(IsolationTest, OfTheAgentsEnvironmentRanksGetOnlyWhatIsNamed) {
  StartAgentWith({{"TOKEN", "of root"}, {"SITE_A", "1"}, {"SITE_B", "2"}},
                 {"--pass-env", "SITE_*"});
  environment_["SITE_B"] = "own";
  EXPECT_THAT(Execute(ScriptOf("alice", "env")).out,
              AllOf(Not(HasSubstr("of root")), HasSubstr("SITE_A=1"), HasSubstr("SITE_B=own")));
}

TEST_F(IsolationTest, UsersShareNeitherASessionNorAKeyring) {
  // 250 is keyctl on x86-64, and 219 on the architectures that share the generic table.
  const std::string keyctl =
      "/usr/bin/python3 -c 'import ctypes, os, sys; call = ctypes.CDLL(None).syscall;"
      "keyctl = 250 if os.uname().machine == \"x86_64\" else 219;";
  StartAgentWith(
      {}, {},
      {"sh", "-c",
       "exec " + keyctl + "call(keyctl, 1, None); os.execvp(sys.argv[1], sys.argv[1:])' \"$@\"",
       "-"});
  const std::string show = keyctl + "print(os.getsid(0)); print(call(keyctl, 0, -3, 0))';";
  Process hers(ScriptOf("alice", show + "until [ -e go ]; do sleep 0.01; done"));
  ASSERT_TRUE(hers.AwaitOut("\n", 2)) << hers.err();
  const Words his = Lines(Execute(ScriptOf("bob", show + "touch go")).out);
  const Words her = Lines(hers.Wait().out);
  ASSERT_EQ(his.size(), 2);
  EXPECT_NE(her[0], his[0]);
  // A container may forbid keyrings altogether.
  EXPECT_TRUE(her[1] != his[1] || his[1] == "-1");
}

TEST_F(IsolationTest, AControllersOwnerIsNotTheAgentsRoot) {
  const Words as_alice = {"setpriv", "--reuid",       "alice",       "--regid",
                          "alice",   "--init-groups", agent_program_};
  environment_["MUSTER_CONTROLLER"] = "unix:hers.sock";
  Process controller(
      Inside(as_alice + Words{"controller", "--listen", "unix:hers.sock", "--state", "hers"}));
  ASSERT_TRUE(controller.AwaitErr("listening"));
  Process agent(
      Inside({agent_program_, "agent", "--listen", "unix:agent.sock", "--run-dir", "run"}));
  ASSERT_TRUE(agent.AwaitErr("registered"));
  EXPECT_THAT(Execute(Inside(as_alice + Words{"run", "-n", "1", "id", "-u"})), Prints("4001\n"));
  EXPECT_TRUE(Eventually([&] { return ProcessesNamed("shepherd").empty(); }));
}

TEST_F(IsolationTest, ASlowLookupOfOneUserHoldsUpNobodyElse) {
  StartAgentWith({{"LD_PRELOAD", ProgramPath("libslow_directory.so")}});
  Process his(ScriptOf("bob", "whoami"));
  ASSERT_TRUE(Eventually([&] { return Exists(PathOf("asked")); }));
  EXPECT_THAT(Execute(ScriptOf("alice", "whoami; touch answer")), Prints("alice\n"));
  EXPECT_THAT(his.Wait(), Prints("bob\n"));
}

TEST_F(IsolationTest, TheFilesOfAKilledShepherdAreRemovedWithTheUsersRightsAlone) {
  StartAgentWith({}, {}, {"setpriv", "--groups", "physics"});
  Process run(ScriptOf("bob", "mkdir $MUSTER_JOB_DIR/in; echo $MUSTER_JOB_DIR; exec sleep 1000"));
  ASSERT_TRUE(run.AwaitOut("\n"));
  const std::string kept = Lines(run.out())[0] + "/in";
  ASSERT_THAT(
      Execute(Inside({"sh", "-c", "touch $0/file; chown root:physics $0; chmod 770 $0", kept})),
      Prints(""));
  kill(ProcessesNamed("shepherd").at(0), SIGKILL);
  EXPECT_THAT(run.Wait(), ExitsWith(125));
  // The keeper sweeps before it starts another job.
  EXPECT_THAT(Execute(ScriptOf("bob", "true")), Prints(""));
  EXPECT_TRUE(Exists(kept + "/file"));
  Execute(Inside({"rm", "-r", Lines(run.out())[0]}));
}

TEST_F(IsolationTest, InAPodNoJobFindsTheSharedMemoryOfTheLast) {
  const std::string keeper =
      "mount -t tmpfs none /dev/shm && mkdir -p run/n1 && exec "
      "opt/libexec/muster/muster-keeper --stay --clear-shm --listen run/n1/keeper.sock --grace-ms "
      "0";
  Process pod(Inside({"unshare", "--mount", "sh", "-c", keeper}));
  StartAgentWith({}, {"--sidecar"});
  EXPECT_THAT(Execute(ScriptOf("alice", "touch /dev/shm/left; kill -9 $$")), ExitsWith(137));
  EXPECT_THAT(Execute(ScriptOf("alice", "test ! -e /dev/shm/left")), Prints(""));
  EXPECT_TRUE(Eventually([&] { return ProcessesNamed("shepherd").empty(); }));
  pod.Signal(SIGTERM);
  EXPECT_THAT(pod.Wait(), ExitsWith(0));
}

}  // namespace
}  // namespace muster::test
