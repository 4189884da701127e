// Daemons that run out of descriptors.

#include <sys/resource.h>

#include <list>

#include "common/base/unix_socket.h"
#include "tests/cluster/cluster.h"

namespace muster::test {
namespace {

class ListenersTest : public Cluster {
 protected:
  // Has a caller arrive while the daemon can open nothing. One that tried to accept without a pause
  // would never sleep.
  static void Starve(pid_t daemon, const std::function<void()>& call) {
    rlimit usual{};
    ASSERT_EQ(prlimit(daemon, RLIMIT_NOFILE, nullptr, &usual), 0);
    const rlimit none{.rlim_cur = 3, .rlim_max = usual.rlim_max};
    ASSERT_EQ(prlimit(daemon, RLIMIT_NOFILE, &none, nullptr), 0);
    call();
    const auto sleeps = [&] { return std::stoul(StatusField(daemon, "voluntary_ctxt_switches")); };
    const uint64_t before = sleeps();
    EXPECT_TRUE(Eventually([&] { return sleeps() > before + 4; }));
    ASSERT_EQ(prlimit(daemon, RLIMIT_NOFILE, &usual, nullptr), 0);
  }
  void StarveAtPort(pid_t daemon, const std::string& host_and_port) const {
    Starve(daemon, [&] {
      EXPECT_THAT(Execute(Inside({"bash", "-c", ": </dev/tcp/" + host_and_port})), Prints(""));
    });
  }
  void StarveAtPath(pid_t daemon, const std::string& path) const {
    Starve(daemon, [&] { EXPECT_TRUE(ConnectUnix(PathOf(path))) << path; });
  }
};

TEST_F(ListenersTest, AControllerServesMoreCallersThanItHasDescriptors) {
  controller_.emplace(Inside({"prlimit", "--nofile=64", MusterPath(), "controller", "--listen",
                              kController, "--state", "state", "--certs", "controller"}));
  ASSERT_TRUE(controller_->AwaitErr("listening")) << controller_->err();
  std::list<Process> callers;
  for (int count = 0; count < 60; ++count)
    callers.emplace_back(MusterCommand({"lookup", "--wait", "key"}));
  ASSERT_TRUE(controller_->AwaitErr("Too many open files"));
  callers.clear();
  EXPECT_THAT(Muster({"publish", "key", "value"}), Prints(""));
  EXPECT_THAT(controller_->err(), HasSubstr("ulimit -n is 64"));
}

TEST_F(ListenersTest, AControllerAcceptsAgainOnItsUnixSocketAndItsMetricsPort) {
  environment_["MUSTER_CONTROLLER"] = "unix:socket";
  controller_.emplace(MusterCommand(
      {"controller", "--listen", "unix:socket", "--state", "state", "--metrics", "head:9100"}));
  ASSERT_TRUE(controller_->AwaitErr("listening")) << controller_->err();
  StarveAtPort(controller_->pid(), "head/9100");
  EXPECT_THAT(Execute(Inside({"curl", "--noproxy", "*", "-sS", "http://head:9100/healthz"})),
              Prints("alive\n"));
  StarveAtPath(controller_->pid(), "socket");
  EXPECT_THAT(Muster({"nodes"}), ExitsWith(0));
}

TEST_F(ListenersTest, AnAgentAcceptsPeersAndRanksAgain) {
  MUSTER_REQUIRE(Exists(ProgramPath("pmi2_ring")), "libpmi2-0-dev is not installed");
  StartController();
  for (const int host : {1, 2}) {
    const std::string name = "n" + std::to_string(host);
    agents_.try_emplace(host,
                        Inside({"on-host", name, MusterPath(), "agent", "--listen", "0.0.0.0:7001",
                                "--run-dir", name, "--certs", "agent", "--allow-root"}));
    ASSERT_TRUE(AwaitIdleNodes(host));
    StarveAtPort(agents_.at(host).pid(), name + "/7001");
  }
  StarveAtPath(agents_.at(1).pid(), "n1/agent.sock");
  EXPECT_THAT(Muster({"run", "-n", "2", "-H", "n1,n2", ProgramPath("pmi2_ring")}), ExitsWith(0));
  EXPECT_THAT(Muster({"run", "-n", "2", "-H", "n1,n2", ProgramPath("allreduce-openmpi4")}),
              ExitsWith(0));
}

TEST_F(ListenersTest, APersonalServiceAcceptsAgainOnBothItsSockets) {
  environment_["MUSTER_CONTROLLER"] = "";
  ASSERT_THAT(Muster({"up"}), Prints(""));
  const pid_t service = ProcessesNamed("muster").at(0);
  StarveAtPath(service, "home/head/commands.sock");
  EXPECT_THAT(Muster({"nodes"}), ExitsWith(0));
  StarveAtPath(service, "home/head/controller.sock");
  EXPECT_THAT(Muster({"nodes", "--controller", "unix:home/head/controller.sock"}), ExitsWith(0));
  EXPECT_THAT(Muster({"down"}), Prints(""));
}

TEST_F(ListenersTest, AFileInTheWayOfASocketIsLeftAlone) {
  WriteScript(PathOf("precious"), "");
  EXPECT_THAT(Muster({"controller", "--listen", "unix:precious", "--state", "state"}),
              FailsWith(125, "cannot listen"));
  EXPECT_THAT(Execute(Inside({"test", "-f", "precious"})), ExitsWith(0));
}

}  // namespace
}  // namespace muster::test
