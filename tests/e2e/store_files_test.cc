// A store's files when they are damaged, copied, or on a network.

#include <filesystem>

#include "common/base/posix.h"
#include "tests/support/small_cluster.h"

namespace muster::test {
namespace {

class StoreFilesTest : public SmallCluster {
 protected:
  void CopyVersion1() const {
    std::filesystem::remove_all(PathOf("state"));
    std::filesystem::copy(SourcePath("tests/data/store-v1"), PathOf("state"),
                          std::filesystem::copy_options::recursive);
  }

  // What a controller says when it refuses the store, or else when it begins to listen.
  std::string Verdict() const {
    const Process controller(ControllerCommand("state"));
    EXPECT_TRUE(controller.AwaitErr("\n"));
    return controller.err();
  }

  void FinishNamingAFile(const std::string& text) const {
    Finish("echo " + text, {"-outfile-pattern", "out.%j"});
  }
};

TEST_F(StoreFilesTest, ADatabaseThatIsCutShortIsRefusedUntouched) {
  const size_t whole = std::filesystem::file_size(SourcePath("tests/data/store-v1/state.db"));
  for (const size_t length : {size_t{0}, size_t{1}, size_t{100}, whole - 100}) {
    CopyVersion1();
    std::filesystem::resize_file(PathOf("state/state.db"), length);
    EXPECT_THAT(Verdict(), HasSubstr("restore a backup")) << length;
    EXPECT_THAT(Muster({"store", "copy", "state", "copy"}), FailsWith(125, "restore a backup"));
    EXPECT_EQ(std::filesystem::file_size(PathOf("state/state.db")), length);
  }
}

TEST_F(StoreFilesTest, AStoreThatHasLostAPartIsNotTakenForANewOne) {
  CopyVersion1();
  std::filesystem::remove(PathOf("state/state.db"));
  EXPECT_THAT(Verdict(), HasSubstr("state.db is missing"));
  for (const auto& [statement, verdict] :
       {std::pair{"DELETE FROM entries WHERE key = CAST('cluster' AS BLOB)",
                  "'cluster' is missing"},
        {"UPDATE entries SET value = x'' WHERE key = CAST('cluster' AS BLOB)", "is unreadable"},
        {"PRAGMA user_version = 0", "holds no store"}}) {
    CopyVersion1();
    ASSERT_THAT(SqlIn("state", statement), Prints(""));
    EXPECT_THAT(Verdict(), HasSubstr(verdict));
  }
}

TEST_F(StoreFilesTest, NoCopyGivesOutAnIdThatTheOriginalOrAnotherCopyHas) {
  Start("state");
  FinishNamingAFile("before");
  ASSERT_THAT(Muster({"store", "copy", "state", "backup"}), Prints(""));
  ASSERT_THAT(Shell(R"("$0" store copy backup restored && cp -a state plain)"), Prints(""));
  FinishNamingAFile("original");
  for (const char* copy : {"backup", "restored", "plain"}) {
    StartController(copy);
    FinishNamingAFile(copy);
  }
  EXPECT_THAT(Shell("sort out.*"), Prints("backup\nbefore\noriginal\nplain\nrestored\n"));

  const uint64_t last = std::stoull(Finish("true"));
  StartController("plain");
  EXPECT_EQ(std::stoull(Finish("true")), last + 1);
}

TEST_F(StoreFilesTest, AnOlderDatabaseThatIsPutBackDoesNotReuseTheIdsOfKeptOutput) {
  Start("state");
  Finish("true");
  StopController();
  ASSERT_THAT(Shell("cp state/state.db older"), Prints(""));
  StartController("state");
  const std::string lost = Finish("echo lost");
  StopController();
  ASSERT_THAT(Shell("cp older state/state.db"), Prints(""));
  StartController("state");
  const std::string job = Finish("true");
  EXPECT_NE(job, lost);
  EXPECT_THAT(Muster({"logs", job}), Prints(""));
}

TEST_F(StoreFilesTest, OnANetworkThereIsNoSharedMemoryAndABackupStillWorks) {
  Start("state");
  Finish("echo local");
  environment_["LD_PRELOAD"] = ProgramPath("libnetwork_disk.so");
  controller_.reset();
  std::filesystem::remove(PathOf("state/state.db-shm"));
  StartController("state");
  environment_.erase("LD_PRELOAD");
  Finish("echo remote");
  EXPECT_FALSE(Exists(PathOf("state/state.db-shm")));
  EXPECT_FALSE(Exists(PathOf("state/state.db-wal")));
  ASSERT_THAT(Muster({"store", "copy", "state", "backup"}), Prints(""));
  StartController("backup");
  EXPECT_THAT(Muster({"logs", "1"}), Prints("local\n"));
  EXPECT_THAT(Muster({"logs", "2"}), Prints("remote\n"));
}

TEST_F(StoreFilesTest, ALargeStoreIsCopiedInLittleMemory) {
  CopyVersion1();
  ASSERT_THAT(SqlIn("state",
                    "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 100) "
                    "INSERT INTO entries SELECT CAST('x/' || i AS BLOB), zeroblob(1000000) FROM n"),
              Prints(""));
  const Outcome peak = Execute(Inside({"/usr/bin/python3", "-c", R"(
import resource, subprocess, sys
subprocess.run([sys.argv[1], "store", "copy", "state", "copy"], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10))",
                                       MusterPath()}));
  ASSERT_THAT(peak, ExitsWith(0));
  EXPECT_LT(std::stoi(peak.out), 60);
  EXPECT_THAT(SqlIn("copy", "SELECT count(*) FROM entries WHERE length(value) = 1000000"),
              Prints("100\n"));
}

}  // namespace
}  // namespace muster::test
