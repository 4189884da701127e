// What every store must do, and what each must do besides.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>

#include "controller/store/memory_store.h"
#include "tests/unit/store_fixture.h"

namespace muster::controller {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

class StoreTest : public EtcdFixture, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "Etcd") {
      MUSTER_REQUIRE(test::Exists("/usr/bin/etcd"), "etcd-server is not installed");
      StartEtcd();
    }
    Open();
  }

  void Open() {
    if (GetParam() == "Memory") store_ = std::make_unique<MemoryStore>(loop_);
    if (GetParam() == "Sqlite") store_ = *OpenSqlite();
    if (GetParam() == "Etcd") store_ = OpenEtcd();
  }
};

INSTANTIATE_TEST_SUITE_P(Kinds, StoreTest, ::testing::Values("Memory", "Sqlite", "Etcd"),
                         test::ParameterAsName());

TEST_P(StoreTest, TheLastWriteOfAKeyInACommitCounts) {
  Commit({{"a", "1"}, {"a", std::nullopt}, {"b", std::nullopt}, {"b", "2"}, {"b", "3"}});
  Commit({});
  EXPECT_THAT(Scan({"", "z"}), ElementsAre(Pair("b", "3")));
  EXPECT_EQ(committed_, 2);
}

TEST_P(StoreTest, TakesLargeCommitsAndScansMoreThanAMessageHolds) {
  std::vector<Store::Write> many(4000);
  for (size_t key = 0; key < many.size(); ++key) many[key] = {"small/" + std::to_string(key), "x"};
  Commit(many);
  for (char key = 'a'; key <= 't'; ++key)
    Commit({{std::string("large/") + key, std::string(1 << 20, key)}});
  const Store::Entries all = Scan({"", "z"});
  ASSERT_EQ(all.size(), 4020);
  EXPECT_EQ(all[19].second, std::string(1 << 20, 't'));
  EXPECT_TRUE(std::ranges::is_sorted(all));
}

TEST_P(StoreTest, WhatWasAcknowledgedIsThereForTheNextController) {
  Commit({{"key", "value"}});
  Scan({"", "z"});
  store_->Resign([this] { loop_.Stop(); });
  loop_.Run();
  store_.reset();
  Open();
  EXPECT_EQ(Scan({"", "z"}).size(), GetParam() == "Memory" ? 0 : 1);
}

TEST_P(StoreTest, ScansInKeyOrderWithinARangeAndALimit) {
  const std::string binary("\0\xff", 2);
  Commit({{"a/2", ""}, {"a/1", binary}, {"a/\xff", "high"}, {"a0", "outside"}, {"a/3", "gone"}});
  Commit({{"a/3", std::nullopt}});
  EXPECT_THAT(Scan(Store::Range::Under("a/")),
              ElementsAre(Pair("a/1", binary), Pair("a/2", ""), Pair("a/\xff", "high")));
  EXPECT_THAT(Scan({"a/2", "b", 1}), ElementsAre(Pair("a/2", "")));
  EXPECT_THAT(Scan(Store::Range::Only("a/")), ElementsAre());
}

TEST_P(StoreTest, CallsTakeEffectAndAreAnsweredInOrder) {
  for (int i = 0; i < 500; ++i) Commit({{"key", std::to_string(i)}});
  EXPECT_EQ(committed_, 0);
  EXPECT_THAT(Scan(Store::Range::Only("key")), ElementsAre(Pair("key", "499")));
  EXPECT_EQ(committed_, 500);
}

class EtcdStoreTest : public EtcdFixture {
 protected:
  void SetUp() override {
    MUSTER_REQUIRE(test::Exists("/usr/bin/etcd"), "etcd-server is not installed");
    StartEtcd();
  }

  int KeysUnder(const std::string& prefix) {
    wire::EtcdTransaction read;
    read.add_then()->mutable_read()->set_key(prefix);
    read.mutable_then(0)->mutable_read()->set_end(Store::Range::Under(prefix).end);
    return Apply(read).steps(0).found().entries_size();
  }
  absl::Status Outcome(std::vector<Store::Write> writes) {
    absl::Status result;
    store_->Commit(std::move(writes), [&](const absl::Status& status) {
      result = status;
      loop_.Stop();
    });
    loop_.Run();
    return result;
  }
};

TEST_F(EtcdStoreTest, ADeposedLeaderThatDoesNotKnowItWritesNothing) {
  store_ = OpenEtcd();
  ASSERT_TRUE(Outcome({{"early", ""}}).ok());
  Put("/muster/leader", "another");
  Commit({{"late", ""}});
  loop_.Run();
  EXPECT_EQ(deposed_, 1);
  EXPECT_EQ(committed_, 0);
  EXPECT_EQ(KeysUnder("/muster/data/"), 1);
}

TEST_F(EtcdStoreTest, ACommitThatIsTooLargeFailsAlone) {
  store_ = OpenEtcd();
  Commit({{"before", ""}});
  EXPECT_THAT(Outcome({{"small", ""}, {"large", std::string(3 << 20, 'x')}}).ToString(),
              HasSubstr("--max-request-bytes"));
  Commit({{"after", ""}});
  EXPECT_THAT(Scan({"", "z"}), ElementsAre(Pair("after", ""), Pair("before", "")));
}

TEST_F(EtcdStoreTest, ANewerVersionIsRefusedUntouched) {
  Put("/muster/version", "3");
  store_ = OpenEtcd();
  EXPECT_THAT(Outcome({{"key", ""}}).ToString(), HasSubstr("has schema version 3"));
  EXPECT_EQ(KeysUnder("/muster/"), 1);
}

class SqliteStoreTest : public StoreFixture {
 protected:
  // Where SQLite's file format keeps it.
  static constexpr int kWriteVersionOffset = 18;

  std::string Path() const { return directory_.path() + "/state.db"; }
};

TEST_F(SqliteStoreTest, KeepsWhatWasCommittedInWalMode) {
  store_ = *OpenSqlite();
  Commit({{"key", "value"}});
  store_.reset();
  EXPECT_EQ(ReadFile(Path())->at(kWriteVersionOffset), 2);
  store_ = *OpenSqlite();
  EXPECT_THAT(Scan(Store::Range::Only("key")), ElementsAre(Pair("key", "value")));
}

TEST_F(SqliteStoreTest, LeavesANewerSchemaOrAForeignFileUntouched) {
  ASSERT_TRUE(OpenSqlite().ok());
  std::fstream(Path()).seekp(kUserVersionOffset).put(3);
  const std::optional<std::string> before = ReadFile(Path());
  EXPECT_THAT(OpenSqlite().status().ToString(), HasSubstr("has schema version 3"));
  EXPECT_EQ(ReadFile(Path()), before);

  std::ofstream(Path()) << "somebody's notes, which are long enough to be taken for a header";
  EXPECT_THAT(OpenSqlite().status().ToString(), HasSubstr("not a database"));
}

}  // namespace
}  // namespace muster::controller
