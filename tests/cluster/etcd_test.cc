// Three controllers on three members of etcd, with TLS.

#include <csignal>
#include <filesystem>

#include "tests/cluster/cluster.h"

namespace muster::test {
namespace {

class EtcdTest : public Cluster {
 protected:
  static constexpr const char* kState = "etcd://head:2371,head:2372,head:2373";
  // The first is on a host of its own, which can be cut off.
  static constexpr std::array kControllers = {"n5:7000", "head:7001", "head:7002"};

  void SetUp() override {
    Cluster::SetUp();
    if (IsSkipped() || HasFailure()) return;
    MUSTER_REQUIRE(Exists("/usr/bin/etcd"), "etcd-server is not installed");
    ASSERT_THAT(Muster({"certs", "init", "etcd-ca"}), Prints(""));
    ASSERT_THAT(
        Muster({"certs", "issue", "--ca", "etcd-ca", "controller", "etcd", "--host", "head"}),
        Prints(""));
    Issue("user:muster", "to-etcd", "etcd-ca");
    environment_["MUSTER_CONTROLLER"] =
        std::string(kControllers[0]) + "," + kControllers[1] + "," + kControllers[2];
  }

  void TearDown() override {
    EXPECT_TRUE(HasFailure() || Eventually([&] { return ProcessesNamed("shepherd").empty(); }));
    for (auto& [index, controller] : controllers_) {
      if (HasFailure()) std::cerr << "--- controller " << index << "\n" << controller.err();
    }
    controllers_.clear();
    members_.clear();
    Cluster::TearDown();
  }

  void StartMember(int member, const Words& options = {}) {
    const std::string number = std::to_string(member);
    members_.try_emplace(
        member,
        Inside(Words{"etcd",
                     "--name",
                     "m" + number,
                     "--data-dir",
                     "m" + number,
                     "--listen-client-urls",
                     "https://10.77.0.254:237" + number,
                     "--advertise-client-urls",
                     "https://head:237" + number,
                     "--listen-peer-urls",
                     "http://127.0.0.1:238" + number,
                     "--initial-advertise-peer-urls",
                     "http://127.0.0.1:238" + number,
                     "--initial-cluster",
                     "m1=http://127.0.0.1:2381,m2=http://127.0.0.1:2382,m3=http://127.0.0.1:2383",
                     "--client-cert-auth",
                     "--trusted-ca-file",
                     "etcd/ca.crt",
                     "--cert-file",
                     "etcd/tls.crt",
                     "--key-file",
                     "etcd/tls.key"} +
               options));
  }

  void StartEtcd(const Words& options = {}) {
    for (int member = 1; member <= 3; ++member) StartMember(member, options);
    for (const auto& [member, process] : members_)
      ASSERT_TRUE(process.AwaitErr("serving client requests"));
  }

  void Stand(int index, const Words& options = {}) {
    controllers_.erase(index);
    const Words command =
        Words{MusterPath(), "controller", "--listen",   kControllers[index], "--state",
              kState,       "--certs",    "controller", "--etcd-certs",      "to-etcd"} +
        options;
    ASSERT_TRUE(
        controllers_
            .try_emplace(index, Inside(index == 0 ? Words{"on-host", "n5"} + command : command))
            .first->second.AwaitErr("listening"));
  }

  // The first one leads.
  void StartCluster() {
    Stand(0);
    ASSERT_TRUE(controllers_.at(0).AwaitErr("leads now"));
    for (const int index : {1, 2}) Stand(index);
    for (int host = 1; host <= kHosts; ++host) StartAgent(host);
    ASSERT_TRUE(AwaitIdleNodes(kHosts));
  }

  Outcome Copy(const std::string& from, const std::string& to) const {
    return Muster({"store", "copy", "--etcd-certs", "to-etcd", from, to});
  }

  std::map<int, Process> members_;
  std::map<int, Process> controllers_;
};

TEST_F(EtcdTest, OnlyTheLeaderTellsAnAutoscalerTheSizeOfAPool) {
  StartEtcd();
  Stand(0);
  ASSERT_TRUE(controllers_.at(0).AwaitErr("leads now"));
  Stand(1, {"--metrics", "127.0.0.1:7100", "--pool", "name=p,group=p,max-nodes=3,slots=2"});
  const auto metrics = [&] {
    return Execute(Inside({"curl", "-s", "127.0.0.1:7100/metrics"})).out;
  };
  EXPECT_THAT(metrics(), ::testing::AllOf(HasSubstr("leading 0"),
                                          ::testing::Not(HasSubstr("muster_pool_wanted_nodes"))));
  controllers_.at(0).Signal(SIGTERM);
  EXPECT_TRUE(Eventually([&] { return Value(metrics(), HasSubstr("muster_pool_wanted_nodes")); }));
}

TEST_F(EtcdTest, JobsNamesAndOutputOutliveTheLeaderAndAMemberOfEtcd) {
  StartEtcd();
  StartCluster();
  ASSERT_THAT(Muster({"submit", "-n", "1", "sh", "-c",
                      "seq 50000; until [ -e stop ]; do sleep 0.01; done; echo done"}),
              Prints("1\n"));
  ASSERT_THAT(Muster({"publish", "key", "value"}), Prints(""));
  Process follow(MusterCommand({"logs", "-f", "1"}));
  Process exchange(Exchange());
  ASSERT_TRUE(GoesOn(exchange) && follow.AwaitOut("50000"));

  controllers_.erase(0);
  ASSERT_TRUE(GoesOn(exchange));
  // Each in turn, so that one of them leads etcd and one is the controller's.
  for (int member = 1; member <= 3; ++member) {
    members_.erase(member);
    EXPECT_THAT(Muster({"publish", "without-" + std::to_string(member), "value"}), Prints(""));
    StartMember(member);
    ASSERT_TRUE(members_.at(member).AwaitErr("serving client requests"));
  }
  ASSERT_TRUE(GoesOn(exchange));
  Stop(exchange);
  const std::string all = Execute(Inside({"seq", "50000"})).out + "done\n";
  EXPECT_THAT(follow.Wait(), Prints(all));
  EXPECT_THAT(Muster({"logs", "1"}), Prints(all));
  EXPECT_THAT(Muster({"lookup", "key"}), Prints("value\n"));
}

TEST_F(EtcdTest, ALeaderThatWasStoppedOrCutOffStandsByAfterwards) {
  StartEtcd();
  StartCluster();
  Process exchange(Exchange());
  ASSERT_TRUE(GoesOn(exchange));
  controllers_.at(0).Signal(SIGSTOP);
  ASSERT_THAT(Muster({"submit", "-n", "1", "sh", "-c", "until [ -e stop ]; do sleep 0.01; done"}),
              Prints("2\n"));
  controllers_.at(0).Signal(SIGCONT);
  ASSERT_TRUE(controllers_.at(0).AwaitErr("standing by: another controller leads"));

  for (const int index : {1, 2}) controllers_.at(index).Signal(SIGTERM);
  ASSERT_TRUE(controllers_.at(0).AwaitErr("leads now", 2));
  Stand(1);
  ASSERT_TRUE(GoesOn(exchange));
  Cut("n5");
  ASSERT_TRUE(controllers_.at(1).AwaitErr("leads now") &&
              controllers_.at(0).AwaitErr("no longer leads", 2));
  ASSERT_TRUE(GoesOn(exchange));
  Heal("n5");
  Stop(exchange);
  EXPECT_THAT(Muster({"wait", "2"}), Prints(""));
}

TEST_F(EtcdTest, StateMovesFromADirectoryToEtcdAndBackWhileAJobRuns) {
  StartEtcd();
  environment_["MUSTER_CONTROLLER"] += std::string(",") + kController;
  StartAll();
  ASSERT_THAT(Muster({"publish", "key", "value"}), Prints(""));
  ASSERT_THAT(Muster({"submit", "-n", "1", "sh", "-c",
                      "echo before; until [ -e go ]; do sleep 0.01; done; echo after"}),
              Prints("1\n"));
  ASSERT_TRUE(Eventually([&] { return Muster({"logs", "1"}).out == "before\n"; }));
  controller_.reset();
  ASSERT_THAT(Copy("state", kState), Prints(""));
  EXPECT_THAT(Copy("state", kState), FailsWith(125, "is not empty"));
  Stand(1);
  WriteScript(PathOf("go"), "");
  EXPECT_THAT(Muster({"attach", "1"}), Prints("before\nafter\n"));

  std::filesystem::remove_all(PathOf("state"));
  ASSERT_THAT(Copy(kState, "state"), Prints(""));
  controllers_.clear();
  StartController();
  EXPECT_THAT(Muster({"attach", "1"}), Prints("before\nafter\n"));
  EXPECT_THAT(Muster({"lookup", "key"}), Prints("value\n"));
  EXPECT_THAT(Muster({"run", "-n", "1", "--wait-for-nodes", "90", "true"}), ExitsWith(0));
}

TEST_F(EtcdTest, AFullEtcdRefusesNewWorkAndKeepsWhatItHas) {
  StartEtcd({"--quota-backend-bytes", "1000000"});
  StartCluster();
  const std::string value(100'000, 'x');
  int stored = 0;
  Outcome outcome;
  while ((outcome = Muster({"publish", std::to_string(stored), value})).status == 0 &&
         stored < 1000)
    ++stored;
  EXPECT_THAT(outcome, FailsWith(125, "database space exceeded"));
  EXPECT_THAT(Muster({"submit", "-n", "1", "true"}), FailsWith(125, "database space exceeded"));
  ASSERT_THAT(Copy(kState, "state"), Prints(""));
  environment_["MUSTER_CONTROLLER"] = kController;
  StartController();
  for (int name = 0; name < stored; ++name)
    EXPECT_THAT(Muster({"lookup", std::to_string(name)}), Prints(value + "\n"));
  EXPECT_THAT(Muster({"lookup", std::to_string(stored)}), FailsWith(125, "is not published"));
}

TEST_F(EtcdTest, EtcdIsNotUsedWithoutACertificateUnasked) {
  EXPECT_THAT(
      Muster({"controller", "--listen", kController, "--state", kState, "--certs", "controller"}),
      FailsWith(125, "give --etcd-certs"));
}

}  // namespace
}  // namespace muster::test
