// SIGKILL at random moments, under real MPI jobs. MUSTER_TEST_KILLS says how many.

#include <atomic>
#include <future>
#include <random>
#include <thread>

#include "common/base/posix.h"
#include "tests/cluster/cluster.h"

namespace muster::test {
namespace {

class ChaosTest : public Cluster {
 protected:
  // One job after another, since an MPI library needs its runtime only as it starts and ends.
  int KeepRunning(const std::string& stack) const {
    int jobs = 0;
    while (!HasFailure() && (!over_ || jobs == 0)) {
      const Outcome outcome = Muster({"run", "-n", "4", "-H", "n1,n2,n3,n4", "--wait-for-nodes",
                                      "90", ProgramPath("allreduce-" + stack)});
      // A command that finds no controller at all is an error, and has made no job.
      if (::testing::Value(outcome, FailsWith(125, "cannot reach the controller")) &&
          CountOf(outcome.err, "trying on") == 0)
        continue;
      EXPECT_THAT(outcome, ExitsWith(0)) << stack;
      EXPECT_EQ(SortedLines(outcome.out), AllreduceLines(4, 1)) << stack;
      ++jobs;
    }
    return jobs;
  }

  std::atomic<bool> over_ = false;
};

TEST_F(ChaosTest, NoJobIsLostWhicheverDaemonIsKilledWhenever) {
  const Words stacks = {"openmpi4", "openmpi416", "mpich5"};
  for (const std::string& stack : stacks)
    MUSTER_REQUIRE(Exists(ProgramPath("allreduce-" + stack)), stack + " is not installed");
  environment_.insert({{"OMPI_MCA_pml", "ob1"},
                       {"OMPI_MCA_btl", "self,tcp"},
                       {"OMPI_MCA_btl_tcp_if_include", "eth0"},
                       {"OMPI_MCA_mpi_yield_when_idle", "1"},
                       {"UCX_MEM_EVENTS", "n"},
                       {"MPIR_CVAR_CH4_NETMOD", "ofi"},
                       {"FI_PROVIDER", "tcp"},
                       {"FI_TCP_IFACE", "eth0"}});
  const Words agent = {"--slots", "4", "--tree-width", "2"};
  StartAll(agent);
  Process exchange(Exchange());
  ASSERT_TRUE(GoesOn(exchange));
  std::vector<std::future<int>> jobs;
  for (const std::string& stack : stacks)
    jobs.push_back(std::async(std::launch::async, [this, stack] { return KeepRunning(stack); }));

  const int kills = GetEnv("MUSTER_TEST_KILLS").empty()
                        ? 15
                        : std::stoi(std::string(GetEnv("MUSTER_TEST_KILLS")));
  std::random_device random;
  for (int kill = 0; kill < kills && !HasFailure(); ++kill) {
    std::this_thread::sleep_for(std::chrono::milliseconds(random() % 1000));
    const int host = static_cast<int>(random() % (kHosts + 1));
    host == 0 ? StartController() : StartAgent(host, agent);
  }
  over_ = true;
  for (size_t stack = 0; stack < stacks.size(); ++stack)
    std::cout << jobs[stack].get() << " jobs of " << stacks[stack] << "\n";
  Stop(exchange);
  std::cout << CountOf(exchange.out(), "\n0 ") << " fences of the exchange\n";
  EXPECT_TRUE(AwaitIdleNodes(kHosts));
}

}  // namespace
}  // namespace muster::test
