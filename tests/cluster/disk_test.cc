// A controller's disk that is full or broken.

#include <filesystem>
#include <fstream>

#include "tests/cluster/cluster.h"
#include "tests/support/service.h"

namespace muster::test {
namespace {

using DiskTest = Cluster;

TEST_F(DiskTest, AFullDiskRefusesNewWorkAndLosesNothing) {
  std::filesystem::create_directory(PathOf("state"));
  ASSERT_THAT(Execute(Inside({"mount", "-t", "tmpfs", "-o", "size=4m", "small", "state"})),
              Prints(""));
  StartAll();
  ASSERT_THAT(Muster({"publish", "key", "value"}), Prints(""));
  ASSERT_THAT(
      Muster({"submit", "-n", "8", "sh", "-c", "until [ -e go ]; do sleep 0.01; done; echo done"}),
      Prints("1\n"));
  ASSERT_THAT(Muster({"submit", "-n", "8", "echo", "queued"}), Prints("2\n"));
  ASSERT_THAT(Execute(Inside({"cp", "/dev/zero", "state/filler"})), FailsWith(1, "No space"));

  for (const Words& change : {Words{"submit", "-n", "1", "true"}, {"publish", "more", "x"}})
    EXPECT_THAT(Muster(change), FailsWith(125, "disk is full"));
  EXPECT_THAT(Muster({"lookup", "key"}), Prints("value\n"));
  WriteScript(PathOf("go"), "");
  EXPECT_THAT(Muster({"wait", "1"}), Prints(""));

  std::filesystem::remove(PathOf("state/filler"));
  // What the controller could not take is in files.
  const std::string all = R"("$0" attach 1; "$0" attach 2; cat ./*.output/*.out)";
  EXPECT_EQ(SortedLines(Execute(Inside({"sh", "-c", all, MusterPath()})).out),
            Words(8, "done") + Words(8, "queued"));
  StartController();
  EXPECT_THAT(Muster({"lookup", "key"}), Prints("value\n"));
  EXPECT_THAT(Muster({"lookup", "more"}), FailsWith(125, "is not published"));
  ASSERT_THAT(Execute(Inside({"umount", "--lazy", "state"})), Prints(""));
}

TEST_F(DiskTest, AfterAFailedSyncNothingMoreIsAcknowledgedUntilARestart) {
  environment_["LD_PRELOAD"] = ProgramPath("libfailing_sync.so");
  StartController();
  environment_.erase("LD_PRELOAD");
  StartAgent(1);
  ASSERT_THAT(Muster({"submit", "-n", "1", "--wait-for-nodes", "90", "sh", "-c", kUntilGo}),
              Prints("1\n"));
  ASSERT_TRUE(Eventually([&] { return Muster({"logs", "1"}).out == "up\n"; }));
  WriteScript(PathOf("disk-is-broken"), "");
  EXPECT_THAT(Muster({"publish", "key", "value"}), FailsWith(125, "could not be synced"));
  std::filesystem::remove(PathOf("disk-is-broken"));
  EXPECT_THAT(Muster({"submit", "-n", "1", "true"}),
              FailsWith(125, "until the controller is restarted"));
  WriteScript(PathOf("go"), "");
  StartController();
  EXPECT_THAT(Muster({"attach", "1"}), Prints("up\ndone\n"));
}

}  // namespace
}  // namespace muster::test
