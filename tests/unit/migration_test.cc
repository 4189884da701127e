// The stores of format 1 in tests/data, through the migration and into a controller.

#include "controller/store/migration.h"

#include <absl/strings/escaping.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "controller/controller.h"
#include "controller/store/keys.h"
#include "controller/store/memory_store.h"
#include "tests/support/fake_executor.h"
#include "tests/unit/store_fixture.h"

namespace muster::controller {
namespace {

// It takes so many commits, and then nothing happens any more, as after a kill.
class DyingStore final : public Store {
 public:
  DyingStore(Store& real, int commits) : real_(real), commits_(commits) {}

  void Commit(std::vector<Write> writes, Committed done) override {
    if (commits_-- > 0) real_.Commit(std::move(writes), std::move(done));
  }
  void Scan(Range range, Scanned done) override { real_.Scan(std::move(range), std::move(done)); }

 private:
  Store& real_;
  int commits_;
};

class MigrationTest : public EtcdFixture,
                      public AgentSession,
                      public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    const std::string data = MUSTER_SOURCE_DIR "/tests/data/busy-store-v1/";
    if (GetParam() == "Sqlite") {
      std::filesystem::copy(data + "state", directory_.path(),
                            std::filesystem::copy_options::recursive);
      options_.outputs.directory = directory_.path() + "/output";
      store_ = *OpenSqlite();
      return;
    }
    MUSTER_REQUIRE(test::Exists("/usr/bin/etcd"), "etcd-server is not installed");
    StartEtcd();
    std::ifstream dump(data + "etcd.txt");
    for (std::string key, value; dump >> key >> value;)
      Put(absl::HexStringToBytes(key), absl::HexStringToBytes(value));
    options_.outputs.in_store = true;
    store_ = OpenEtcd();
  }

  void Send(std::string order) override { orders_.emplace_back().ParseFromString(order); }
  void Dismiss(const absl::Status& /*why*/) override {}

  // Has `start` run, until it calls the function that it is given.
  void Await(const std::function<void(const Store::Committed&)>& start) {
    start([this](const absl::Status& status) {
      EXPECT_EQ(status, absl::OkStatus());
      loop_.Stop();
    });
    loop_.Run();
  }

  std::string OutputOf(Core& core, uint64_t id) {
    v1::StreamOutputResponse response;
    Await([&](const Store::Committed& done) {
      core.outputs.Open(JobId{id})->Read(0, [&response, done](const auto& piece) {
        response.ParseFromString(piece->bytes);
        done(piece.status());
      });
    });
    return response.chunks().empty() ? "" : response.chunks(0).data();
  }

  ControllerOptions options_;
  std::vector<wire::SessionResponse> orders_;
};

INSTANTIATE_TEST_SUITE_P(Kinds, MigrationTest, ::testing::Values("Sqlite", "Etcd"),
                         test::ParameterAsName());

TEST_P(MigrationTest, JobsOutputAndNamesAreWholeAndTheRunningJobGoesOn) {
  Controller controller(loop_, *store_, options_);
  Await(std::bind_front(&Controller::Load, &controller));
  Core& core = controller.core();
  EXPECT_EQ(core.job_store.UserOf(JobId{1}), "root");
  EXPECT_EQ(OutputOf(core, 1), "finished\n");
  EXPECT_EQ(OutputOf(core, 2), "running\n");
  EXPECT_EQ(Scan(Store::Range::Under(keys::kNames)).size(), 1);
  EXPECT_THAT(Scan(Store::Range::Under(keys::kSetAside)), ::testing::IsEmpty());

  wire::Register agent;
  const wire::NodeRecord node = core.nodes.Find("n1")->record;
  *agent.mutable_node() = node.peer();
  *agent.mutable_hardware() = node.hardware();
  agent.set_keeper(node.keeper());
  agent.set_slots(node.slots());
  wire::JobReport& report = *agent.add_jobs();
  report.set_nspace(core.job_store.NamespaceOf(JobId{2}));
  report.set_phase(wire::JobReport::PHASE_RUNNING);
  ASSERT_TRUE(core.nodes.Register(agent, *this).ok());
  core.jobs.OnRegistered(agent);
  core.scheduler.NoteNodesChanged();
  EXPECT_EQ(core.jobs.Find(JobId{2})->state(), State::kRunning);
  EXPECT_THAT(orders_, ::testing::IsEmpty());

  report.set_phase(wire::JobReport::PHASE_DELIVERED);
  core.jobs.OnReport("n1", report);
  const Subscription launched =
      core.jobs.On(Milestone::kLaunched, [this](const Job& /*job*/) { loop_.Stop(); });
  loop_.Run();
  const wire::LaunchJob& third = orders_.back().launch();
  EXPECT_EQ(third.outline().id(), 3);
  EXPECT_EQ(third.spec().environment().at("GREETING"), "hello");
  EXPECT_EQ(third.spec().files(0).content(), "deck\n");
  Scan({"", "z"});
  store_.reset();
}

TEST_P(MigrationTest, AKillAfterAnyCommitChangesNothingInTheEnd) {
  const Store::Entries before = Scan({"", "z"});
  Await(std::bind_front(Migrate, std::ref(*store_)));
  const Store::Entries after = Scan({"", "z"});
  ASSERT_NE(after, before);

  bool finished = false;
  for (int commits = 0; !finished; ++commits) {
    test::FakeExecutor clock;
    MemoryStore copy(clock);
    for (const auto& [key, value] : before) copy.Commit({{key, value}}, LogFailure);
    DyingStore dying(copy, commits);
    Migrate(dying, [&](const absl::Status& /*status*/) { finished = true; });
    clock.Run();
    Migrate(copy, [](const absl::Status& status) { EXPECT_TRUE(status.ok()); });
    clock.Run();
    Store::Entries found;
    copy.Scan({"", "z"}, [&](const auto& entries) { found = *entries; });
    clock.Run();
    EXPECT_EQ(found, after) << "after " << commits << " commits";
  }
}

TEST_P(MigrationTest, AnEarlierMusterIsLockedOutBeforeAnyRecordChanges) {
  Scan({"", "z"});
  store_.reset();
  if (GetParam() == "Sqlite") {
    EXPECT_EQ(ReadFile(directory_.path() + "/state.db")->at(kUserVersionOffset), keys::kFormat);
    return;
  }
  wire::EtcdTransaction read;
  read.add_then()->mutable_read()->set_key("/muster/version");
  EXPECT_EQ(Apply(read).steps(0).found().entries(0).value(), Cat(keys::kFormat));
}

}  // namespace
}  // namespace muster::controller
