// What a controller makes of the store that it finds.

#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "common/base/posix.h"
#include "tests/support/sandbox.h"

namespace muster::test {
namespace {

class StoredStateTest : public Sandbox {
 protected:
  // tests/data/README.md says what is in it.
  StoredStateTest() {
    std::filesystem::copy(SourcePath("tests/data/store-v1"), PathOf("state"),
                          std::filesystem::copy_options::recursive);
    environment_["MUSTER_CONTROLLER"] = "unix:controller.sock";
  }

  void TearDown() override {
    controller_.reset();
    Sandbox::TearDown();
  }

  Command Controller(const std::string& state = "state", const Words& options = {}) const {
    return MusterCommand(Words{"controller", "--listen", "unix:controller.sock", "--state", state} +
                         options);
  }
  void Start(const std::string& state = "state", const Words& options = {}) {
    ASSERT_TRUE(controller_.emplace(Controller(state, options)).AwaitErr("listening"));
  }
  Outcome Sql(const std::string& statement) const { return SqlIn("state", statement); }

  void ExpectAllIsThere() const {
    EXPECT_THAT(Muster({"attach", "1"}), Prints("hello\n"));
    EXPECT_THAT(Muster({"wait", "2"}), FailsWith(3, "rank 0 on n1 exited with status 3"));
    EXPECT_THAT(Muster({"why", "2"}).out, HasSubstr("last words"));
    EXPECT_THAT(Muster({"ps", "3"}).out, HasSubstr("queued"));
    EXPECT_THAT(Muster({"nodes"}).out, HasSubstr("drained"));
  }

  std::optional<Process> controller_;
};

TEST_F(StoredStateTest, AStoreOfVersion1OpensWholeAndItsQueuedJobRuns) {
  Start();
  ExpectAllIsThere();
  EXPECT_THAT(Sql("SELECT count(*) FROM entries WHERE substr(key, 1, 5) = CAST('name/' AS BLOB)"),
              Prints("1\n"));
  if (geteuid() == 0) {
    EXPECT_THAT(Muster({"lookup", "ocean"}), Prints("port-7\n"));
  }
  Process agent(
      MusterCommand({"agent", "--listen", "unix:agent.sock", "--run-dir", "run", "--name", "n1"}));
  ASSERT_THAT(Muster({"resume", "n1"}), Prints(""));
  EXPECT_THAT(Muster({"attach", "3"}), Prints("at last\n"));
  EXPECT_THAT(Muster({"submit", "-n", "1", "true"}), Prints("4\n"));
  EXPECT_THAT(Muster({"wait", "4"}), Prints(""));
  EXPECT_TRUE(Eventually([&] { return ProcessesNamed("shepherd").empty(); }));
}

TEST_F(StoredStateTest, OneOfANewerVersionIsRefusedUntouched) {
  ASSERT_THAT(Sql("PRAGMA user_version = 3"), Prints(""));
  const std::optional<std::string> before = ReadFile(PathOf("state/state.db"));
  EXPECT_THAT(Execute(Controller()), FailsWith(125, "has schema version 3"));
  EXPECT_THAT(Muster({"store", "copy", "state", "copy"}), FailsWith(125, "has schema version 3"));
  EXPECT_EQ(ReadFile(PathOf("state/state.db")), before);
}

TEST_F(StoredStateTest, AnUnreadableJobIsSetAsideAndTheRestGoOn) {
  ASSERT_THAT(Sql("INSERT INTO entries VALUES (CAST('live/0000000000000000' AS BLOB), x'ff'), "
                  "(CAST('live/00000000000000ff' AS BLOB), x'0a020809'), "
                  "(CAST('job/0000000000000000' AS BLOB), x'ff')"),
              Prints(""));
  Start();
  EXPECT_EQ(Lines(Muster({"ps", "--all"}).out).size(), 4);
  ExpectAllIsThere();
  EXPECT_EQ(CountOf(controller_->err(), "is unreadable, and is set aside"), 3);
  EXPECT_THAT(
      Sql("SELECT hex(value) FROM entries WHERE key > CAST('unreadable' AS BLOB) ORDER BY key"),
      Prints("FF\nFF\n0A020809\n"));
}

TEST_F(StoredStateTest, ABackupIsMadeWhileItsControllerRuns) {
  Start();
  ASSERT_THAT(Muster({"publish", "late", "entry"}), Prints(""));
  ASSERT_THAT(Muster({"store", "copy", "state", "backup"}), Prints(""));
  EXPECT_THAT(Muster({"store", "copy", "state", "backup"}), FailsWith(125, "backup is not empty"));
  EXPECT_THAT(Muster({"store", "copy", "backup", "state"}), FailsWith(125, "is in use"));
  EXPECT_THAT(Muster({"store", "copy", "nowhere", "new"}), FailsWith(125, "nowhere/state.db"));
  Start("backup");
  ExpectAllIsThere();
  EXPECT_THAT(Muster({"lookup", "late"}), Prints("entry\n"));
}

TEST_F(StoredStateTest, AUserOverQuotaIsRefusedUntilANameIsGivenUp) {
  Start("new", {"--name-quota", "3000"});
  const std::string value(2000, 'x');
  ASSERT_THAT(Muster({"publish", "first", value}), Prints(""));
  EXPECT_THAT(Muster({"publish", "second", value}), FailsWith(125, "a user may publish"));
  ASSERT_THAT(Muster({"unpublish", "first"}), Prints(""));
  EXPECT_THAT(Muster({"publish", "second", value}), Prints(""));
}

}  // namespace
}  // namespace muster::test
