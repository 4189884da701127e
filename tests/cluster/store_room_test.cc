// How a controller shares out the room in its store, on a small disk and in etcd.

#include <filesystem>

#include "tests/cluster/cluster.h"
#include "tests/support/small_cluster.h"

namespace muster::test {
namespace {

using ::testing::Not;

Words CurlOnLoopback(const std::string& port_and_path) {
  return {"curl", "--noproxy", "*", "-s", "--max-time", "30", "http://127.0.0.1:" + port_and_path};
}

class StoreRoomTest : public SmallCluster {
 protected:
  static constexpr const char* kEtcd = "etcd://127.0.0.1:2379";
  const Words metrics_ = {"--metrics", "127.0.0.1:9100"};

  void SetUp() override { MUSTER_REQUIRE(InTestbed(), "it needs root, for namespaces"); }
  void TearDown() override {
    etcd_.reset();
    for (const std::string& path : mounts_) Execute(Inside({"umount", "--lazy", path}));
    SmallCluster::TearDown();
  }

  void Mount(const Words& what, const std::string& path) {
    std::filesystem::create_directory(PathOf(path));
    ASSERT_THAT(Execute(Inside(Words{"mount"} + what + Words{path})), Prints(""));
    mounts_.push_back(path);
  }
  void MountSmallDisk() { Mount({"-t", "tmpfs", "-o", "size=16m", "small"}, "state"); }
  void FillDisk() const {
    ASSERT_THAT(Shell("cat /dev/zero >>state/filler"), FailsWith(1, "No space"));
  }

  bool BecomesReady(bool ready) const {
    return Eventually([&] {
      return Execute(Inside(CurlOnLoopback("9100/readyz") +
                            Words{"-o", "/dev/null", "-w", "%{http_code}"}))
                 .out == (ready ? "200" : "503");
    });
  }

  std::optional<Process> etcd_;
  Words mounts_;
};

TEST_F(StoreRoomTest, TheOldestOutputMakesRoomAndARunningJobLosesNone) {
  MountSmallDisk();
  Start("state", metrics_);
  for (int job = 1; job <= 4; ++job) Finish("seq 450000");
  EXPECT_THAT(Muster({"logs", "1"}), FailsWith(0, "no longer kept"));
  EXPECT_THAT(Shell(R"("$0" logs 4 | cmp - <(seq 450000))"), Prints(""));
  ASSERT_FALSE(HasFailure());
  EXPECT_THAT(CompareWithSeq(Finish("seq 3000000"), 3'000'000), Prints(""));
  EXPECT_TRUE(BecomesReady(true));
  EXPECT_THAT(Muster({"logs", Finish("echo room")}), Prints("room\n"));
}

TEST_F(StoreRoomTest, OutputGivesWayWhenSomethingElseFillsTheDisk) {
  MountSmallDisk();
  Start("state");
  Finish("seq 600000");
  Finish("echo newer");
  FillDisk();
  ASSERT_TRUE(Eventually([&] { return Muster({"publish", "key", "value"}).status == 0; }));
  ASSERT_TRUE(Eventually([&] { return CountOf(Muster({"logs", "1"}).err, "no longer") == 1; }));
  EXPECT_THAT(Muster({"logs", "2"}), Prints("newer\n"));
}

TEST_F(StoreRoomTest, OnAFullDiskItIsNotReadyAndJobsStillFinishAndCanBeRemoved) {
  MountSmallDisk();
  Start("state", metrics_);
  for (int job = 1; job <= 20; ++job) Finish("true");
  const std::string job = Submit("touch up; until [ -e go ]; do sleep 0.01; done; seq 1000");
  ASSERT_TRUE(Eventually([&] { return Exists(PathOf("up")); }));
  StopController();
  FillDisk();
  StartController("state", metrics_);
  FillDisk();
  ASSERT_TRUE(BecomesReady(false));
  EXPECT_THAT(Muster({"submit", "-n", "1", "true"}), FailsWith(125, "disk is full"));
  EXPECT_THAT(Muster({"rm", "1-20"}), Prints(""));
  WriteScript(PathOf("go"), "");
  EXPECT_THAT(Muster({"wait", job}), ExitsWith(0));
  EXPECT_THAT(CompareWithSeq(job, 1000), Prints(""));
  std::filesystem::remove(PathOf("state/filler"));
  EXPECT_TRUE(BecomesReady(true));
  EXPECT_THAT(Muster({"logs", Finish("echo room")}), Prints("room\n"));
}

TEST_F(StoreRoomTest, ABackupIsRestoredFromAReadOnlyMount) {
  Start("state");
  Finish("echo kept");
  std::filesystem::create_directory(PathOf("backups"));
  ASSERT_THAT(Muster({"store", "copy", "state", "backups/copy"}), Prints(""));
  ASSERT_THAT(Shell("cp -a state backups/with-index && cp -a state backups/with-log &&"
                    "rm backups/with-log/state.db-shm"),
              Prints(""));
  Mount({"--bind", "-o", "ro", "backups"}, "shelf");
  for (const std::string name : {"copy", "with-index", "with-log"}) {
    ASSERT_THAT(Muster({"store", "copy", "shelf/" + name, name}), Prints(""));
    StartController(name);
    EXPECT_THAT(Muster({"logs", "1"}), Prints("kept\n"));
  }
}

class EtcdRoomTest : public StoreRoomTest {
 protected:
  void SetUp() override {
    StoreRoomTest::SetUp();
    MUSTER_REQUIRE(Exists("/usr/bin/etcd"), "etcd-server is not installed");
  }

  void StartEtcd(const Words& options = {}) {
    etcd_.emplace(
        Inside(Words{"etcd", "--heartbeat-interval", "10", "--election-timeout", "100"} + options));
    ASSERT_TRUE(etcd_->AwaitErr("serving insecure client requests"));
  }

  // Keys and values are in base64.
  std::string Ask(const std::string& method, const std::string& request) const {
    return Execute(Inside(CurlOnLoopback("2379/v3/kv/" + method) + Words{"-d", request})).out;
  }
  std::string ReadFirstRevision() const { return Ask("range", R"({"key":"YQ==","revision":1})"); }

  // More than the controller writes between two compactions.
  void WriteMuch() const {
    for (int job = 0; job < 18; ++job) Finish("head -c 2000000 /dev/zero");
  }
};

TEST_F(EtcdRoomTest, WhatIsPastAJobsShareIsInFilesAlsoAcrossARestart) {
  StartEtcd();
  Start(kEtcd);
  const std::string job =
      Submit("seq 1000000; touch past; until [ -e go ]; do sleep 0.01; done; seq 1000001 4500000");
  ASSERT_TRUE(Eventually([&] { return Exists(PathOf("past")); }));
  StopController();
  StartController(kEtcd);
  WriteScript(PathOf("go"), "");
  ASSERT_THAT(Muster({"wait", job}), ExitsWith(0));
  EXPECT_THAT(CompareWithSeq(job, 4'500'000), Prints(""));
  EXPECT_THAT(Muster({"rm", job}), Prints(""));
  EXPECT_TRUE(Eventually([&] {  // From /muster/data/output/ to /muster/data/output0.
    return CountOf(Ask("range", R"({"key":"L211c3Rlci9kYXRhL291dHB1dC8=","count_only":true,
                                    "range_end":"L211c3Rlci9kYXRhL291dHB1dDA="})"),
                   "count") == 0;
  }));
}

TEST_F(EtcdRoomTest, OutputStaysWithinASmallQuota) {
  StartEtcd({"--quota-backend-bytes", "16000000"});
  Start(kEtcd, {"--etcd-quota", "16000000"});
  std::string job;
  for (int count = 0; count < 20; ++count) job = Finish("seq 160000");
  EXPECT_THAT(Muster({"logs", "1"}), FailsWith(0, "no longer kept"));
  EXPECT_THAT(Muster({"logs", job}).err, Not(HasSubstr("no longer kept")));
}

TEST_F(EtcdRoomTest, AControllerOnAFullEtcdIsNotReady) {
  StartEtcd({"--quota-backend-bytes", "500000"});
  StartController(kEtcd, metrics_);
  EXPECT_TRUE(BecomesReady(true));
  int name = 0;
  ASSERT_TRUE(Eventually([&] {
    return Muster({"publish", std::to_string(++name), std::string(100'000, 'x')}).status != 0;
  }));
  EXPECT_TRUE(BecomesReady(false));
}

TEST_F(EtcdRoomTest, HistoryIsCompactedOnlyWhileEtcdHoldsNothingButStores) {
  StartEtcd();
  std::filesystem::copy(SourcePath("tests/data/store-v1"), PathOf("v1"),
                        std::filesystem::copy_options::recursive);
  ASSERT_THAT(Muster({"store", "copy", "--insecure", "v1", std::string(kEtcd) + "/other"}),
              Prints(""));
  ASSERT_THAT(Ask("put", R"({"key":"L3Jlcy9h","value":"YQ=="})"), HasSubstr("revision"));
  Start(kEtcd);
  WriteMuch();
  EXPECT_THAT(ReadFirstRevision(), Not(HasSubstr("compacted")));
  ASSERT_THAT(Ask("deleterange", R"({"key":"L3Jlcy9h"})"), HasSubstr("deleted"));
  WriteMuch();
  EXPECT_TRUE(Eventually([&] { return CountOf(ReadFirstRevision(), "compacted") > 0; }));
}

TEST_F(EtcdRoomTest, ACopyIntoEtcdHasAllOutput) {
  StartEtcd();
  Start("state");
  Finish("seq 1000000");
  ASSERT_THAT(Muster({"store", "copy", "--insecure", "state", kEtcd}), Prints(""));
  StartController(kEtcd);
  EXPECT_THAT(Shell(R"("$0" logs 1 | cmp - <(seq 1000000))"), Prints(""));
}

class UsersHistoryTest : public Cluster {
 protected:
  void SetUp() override {
    Cluster::SetUp();
    if (IsSkipped() || HasFailure()) return;
    OpenToUsers();
    Issue("user:bob", "bob");
  }

  void FinishAs(const std::string& user, const Words& command) const {
    const Outcome job = As(user, Words{"submit", "-n", "1", "--wait-for-nodes", "90"} + command);
    ASSERT_THAT(job, ExitsWith(0));
    ASSERT_THAT(As(user, {"wait", Lines(job.out).at(0)}), ExitsWith(0));
  }
};

TEST_F(UsersHistoryTest, AUsersJobsPushOutOnlyTheirOwn) {
  // Its first two jobs are root's, and their records do not say so where newer ones do.
  std::filesystem::copy(SourcePath("tests/data/store-v1"), PathOf("state"),
                        std::filesystem::copy_options::recursive);
  StartController({"--keep-jobs", "3"});
  StartAgent(2);
  ASSERT_THAT(Muster({"kill", "3"}), Prints(""));
  FinishAs("alice", {"echo", "hers"});
  for (int job = 5; job <= 8; ++job) FinishAs("bob", {"true"});
  StartController({"--keep-jobs", "3"});
  FinishAs("bob", {"true"});
  ASSERT_TRUE(Eventually([&] { return Muster({"ps", "6"}).status != 0; }));
  EXPECT_EQ(Lines(As("bob", {"ps", "--all"}).out).size(), 1 + 3);
  EXPECT_THAT(As("bob", {"rm", "4"}), FailsWith(125, "there is no job 4"));
  EXPECT_THAT(As("alice", {"logs", "4"}), Prints("hers\n"));
  EXPECT_THAT(Muster({"logs", "1"}), Prints("hello\n"));
  FinishAs("admin", {"true"});
  EXPECT_TRUE(Eventually([&] { return Muster({"ps", "1"}).status != 0; }));
  EXPECT_THAT(Muster({"ps", "2"}), ExitsWith(0));
}

TEST_F(UsersHistoryTest, AUsersFloodOfOutputPushesOutOnlyTheirOwn) {
  std::filesystem::create_directory(PathOf("state"));
  ASSERT_THAT(Execute(Inside({"mount", "-t", "tmpfs", "-o", "size=16m", "small", "state"})),
              Prints(""));
  StartController();
  StartAgent(1);
  FinishAs("alice", {"echo", "hers"});
  FinishAs("bob", {"seq", "600000"});
  StartController();
  FinishAs("bob", {"seq", "3000000"});
  EXPECT_THAT(As("alice", {"logs", "1"}), Prints("hers\n"));
  EXPECT_THAT(As("bob", {"logs", "2"}), FailsWith(0, "no longer kept"));
  EXPECT_THAT(As("bob", {"logs", "3"}).err, HasSubstr("the rest is in"));
  ASSERT_THAT(Execute(Inside({"umount", "--lazy", "state"})), Prints(""));
}

}  // namespace
}  // namespace muster::test
