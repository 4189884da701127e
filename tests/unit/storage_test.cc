// What every store must do, and what each must do besides.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>

#include "common/base/posix.h"
#include "common/event_loop.h"
#include "controller/store/memory_store.h"
#include "controller/store/sqlite_store.h"
#include "tests/support/temporary_directory.h"

namespace muster::controller {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

class StoreFixture : public ::testing::Test {
 protected:
  void Commit(std::vector<Store::Write> writes) {
    store_->Commit(std::move(writes),
                   [this](const absl::Status& status) { committed_ += status.ok() ? 1 : 0; });
  }

  Store::Entries Scan(Store::Range range) {
    Store::Entries result;
    store_->Scan(std::move(range), [&](absl::StatusOr<Store::Entries> entries) {
      result = *entries;
      loop_.Stop();
    });
    loop_.Run();
    return result;
  }

  absl::StatusOr<std::unique_ptr<Store>> OpenSqlite() {
    return OpenSqliteStore(loop_, directory_.path());
  }

  test::TemporaryDirectory directory_;
  EventLoop loop_;
  std::unique_ptr<Store> store_;
  int committed_ = 0;
};

class StoreTest : public StoreFixture, public ::testing::WithParamInterface<std::string> {
 protected:
  StoreTest() {
    store_ = GetParam() == "Sqlite" ? *OpenSqlite() : std::make_unique<MemoryStore>(loop_);
  }
};

INSTANTIATE_TEST_SUITE_P(Kinds, StoreTest, ::testing::Values("Memory", "Sqlite"),
                         [](const auto& each) { return each.param; });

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

class SqliteStoreTest : public StoreFixture {
 protected:
  // Where SQLite's file format keeps these.
  static constexpr int kWriteVersionOffset = 18;
  static constexpr int kUserVersionOffset = 63;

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
  std::fstream(Path()).seekp(kUserVersionOffset).put(2);
  const std::optional<std::string> before = ReadFile(Path());
  EXPECT_THAT(OpenSqlite().status().ToString(), HasSubstr("has schema version 2"));
  EXPECT_EQ(ReadFile(Path()), before);

  std::ofstream(Path()) << "somebody's notes, which are long enough to be taken for a header";
  EXPECT_THAT(OpenSqlite().status().ToString(), HasSubstr("not a database"));
}

}  // namespace
}  // namespace muster::controller
