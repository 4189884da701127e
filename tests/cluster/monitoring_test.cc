// Metrics, probes and logs.

#include "tests/cluster/cluster.h"

namespace muster::test {
namespace {

using ::testing::IsSupersetOf;
using ::testing::Not;

class MonitoringTest : public Cluster {
 protected:
  const Words metrics_ = {"--metrics", "0.0.0.0:9100"};

  Outcome Fetch(const std::string& host, const std::string& path, const Words& options = {}) const {
    return Execute(Inside(Words{"curl", "--noproxy", "*", "-sS", "--fail", "--max-time", "30",
                                "http://" + host + ":9100" + path} +
                          options));
  }
  bool Shows(const std::string& host, const std::string& sample) const {
    return Eventually(
        [&] { return CountOf(Fetch(host, "/metrics").out, "\n" + sample + "\n") == 1; });
  }
};

TEST_F(MonitoringTest, MetricsFollowJobsNodesAndFences) {
  StartAll(metrics_, metrics_);
  ASSERT_THAT(Execute(Script(1, "exit 3")), ExitsWith(3));
  Process exchange(Exchange());
  ASSERT_TRUE(GoesOn(exchange));
  ASSERT_THAT(Muster({"submit", "-n", "6", "true"}), Prints("3\n"));
  ASSERT_THAT(Muster({"drain", "n4"}), Prints(""));
  EXPECT_THAT(
      Lines(Fetch("head", "/metrics").out),
      IsSupersetOf({"muster_controller_leading 1", R"(muster_jobs{state="running"} 1)",
                    R"(muster_jobs{state="queued"} 1)",
                    R"(muster_jobs_finished_total{state="failed"} 1)",
                    R"(muster_jobs_finished_total{state="succeeded"} 0)",
                    R"(muster_nodes{state="up"} 3)", R"(muster_nodes{state="drained"} 1)",
                    R"(muster_slots{state="used"} 4)", R"(muster_slots{state="free"} 3)",
                    R"(muster_slots{state="closed"} 1)", "muster_queue_wait_seconds_count 2",
                    "muster_launch_seconds_count 2", "muster_node_reconnects_total 0"}));
  EXPECT_THAT(Lines(Fetch("n2", "/metrics").out),
              IsSupersetOf({"muster_agent_connected 1", "muster_agent_jobs 1",
                            "muster_agent_ranks 1", "muster_agent_slots 2"}));

  StartAgent(1, metrics_);
  EXPECT_TRUE(Shows("head", "muster_node_reconnects_total 1"));

  Stop(exchange);
  const size_t fences = CountOf("\n" + exchange.out(), "\n1 ");
  EXPECT_TRUE(Shows("n2", "muster_agent_fence_seconds_count " + std::to_string(fences)));
  EXPECT_THAT(Lines(Fetch("n2", "/metrics").out),
              Not(::testing::Contains(R"(muster_agent_reconnects_total{to="peer"} 0)")));
  EXPECT_TRUE(Shows("head", R"(muster_jobs_finished_total{state="succeeded"} 2)"));

  controller_.reset();
  EXPECT_TRUE(Shows("n2", "muster_agent_connected 0"));
  StartController();
  EXPECT_TRUE(Shows("n2", R"(muster_agent_reconnects_total{to="controller"} 1)"));
}

TEST_F(MonitoringTest, PromtoolAcceptsThemAndTheyNameNoJobUserOrNode) {
  const std::string promtool = ToolPath("debian/usr/bin/promtool");
  MUSTER_REQUIRE(Exists(promtool), "Debian's prometheus is not unpacked");
  StartAll(metrics_, metrics_);
  ASSERT_THAT(Execute(Script(2, "true", {"--name", "secret-plan"})), Prints(""));
  for (const char* host : {"head", "n1"}) {
    Command check = Inside({promtool, "check", "metrics"});
    check.input = Fetch(host, "/metrics").out;
    EXPECT_THAT(Execute(check), ExitsWith(0));
    EXPECT_THAT(*check.input, HasSubstr("_seconds_bucket{le="));
    EXPECT_THAT(*check.input, Not(::testing::ContainsRegex("secret-plan|root|n1")));
  }
}

TEST_F(MonitoringTest, AnAgentIsAliveAtOnceAndReadyOnceItHasRegistered) {
  StartAgent(1, metrics_);
  ASSERT_TRUE(agents_.at(1).AwaitErr("no controller"));
  EXPECT_THAT(Fetch("n1", "/healthz"), Prints("alive\n"));
  EXPECT_THAT(Fetch("n1", "/readyz").err, HasSubstr("503"));
  EXPECT_THAT(Fetch("n1", "/other").err, HasSubstr("404"));
  EXPECT_THAT(Fetch("n1", "/metrics", {"--data", "x"}), Not(ExitsWith(0)));
  StartController(metrics_);
  EXPECT_THAT(Fetch("head", "/readyz"), Prints("ready\n"));
  EXPECT_TRUE(Eventually([&] { return Fetch("n1", "/readyz").status == 0; }));

  EXPECT_THAT(Execute(AgentCommand(1, metrics_)), FailsWith(125, "Address already in use"));
  EXPECT_THAT(Execute(AgentCommand(2, {"--metrics", "9100"})),
              FailsWith(2, "--metrics needs HOST:PORT"));
}

TEST_F(MonitoringTest, IdleConnectionsAreFewAndKeepNoProbeOut) {
  StartController(metrics_);
  // A reset, or the end of the stream, makes a socket readable.
  Process idle(
      Inside({"python3", "-c",
              "import select, socket, time\n"
              "held = [socket.create_connection(('head', 9100)) for _ in range(100)]\n"
              "while len(dropped := select.select(held, [], [])[0]) < 36: time.sleep(0.01)\n"
              "print(dropped == held[:36], flush=True); time.sleep(1000)"}));
  ASSERT_TRUE(idle.AwaitOut("\n")) << idle.err();
  EXPECT_EQ(idle.out(), "True\n");
  EXPECT_THAT(Fetch("head", "/healthz"), Prints("alive\n"));
}

TEST_F(MonitoringTest, LogsHaveLevelsAndAJsonForm) {
  StartController({"--log-level", "debug", "--log-format", "json"});
  StartAgent(1, {"--log-level", "warning"});
  ASSERT_THAT(Execute(Script(1, "true", {"--wait-for-nodes", "90"})), Prints(""));
  EXPECT_EQ(agents_.at(1).err(), "");
  const Outcome refused =
      Execute(AgentCommand(2, {"--log-format", "json", "--certs", "\"a\\\n\xff"}));

  Command read = Inside({"python3", "-c",
                         "import json, sys\nfor line in map(json.loads, sys.stdin): "
                         "print(len(line), line['level'], line['message'])"});
  read.input = controller_->err() + refused.err;
  const Outcome lines = Execute(read);
  EXPECT_THAT(lines, ExitsWith(0));
  EXPECT_THAT(lines.out, HasSubstr("3 debug job 1 is launched on 1 node\n"));
  EXPECT_THAT(lines.out, HasSubstr(R"(3 error cannot read "a\\n\xff/ca.crt)"));
  EXPECT_THAT(Execute(AgentCommand(2, {"--log-level", "loud"})), FailsWith(2, "--log-level"));
}

}  // namespace
}  // namespace muster::test
