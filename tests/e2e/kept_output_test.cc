// What a controller keeps of detached jobs, and what it leaves to their nodes.

#include <filesystem>

#include "tests/support/small_cluster.h"

namespace muster::test {
namespace {

using KeptOutputTest = SmallCluster;

TEST_F(KeptOutputTest, WhatIsPastAJobsShareIsInFilesAlsoAcrossRestarts) {
  Start("state");
  const std::string job = Submit(
      "seq 3000000; until [ -e go ]; do sleep 0.01; done; seq 3000001 9500000; touch past;"
      "until [ -e end ]; do sleep 0.01; done; seq 9500001 9500100");
  ASSERT_TRUE(Eventually([&] { return Exists(PathOf("state/output/1/0")); }));
  StartController("state");
  WriteScript(PathOf("go"), "");
  ASSERT_TRUE(Eventually([&] { return Exists(PathOf("past")); }));
  StartController("state");
  WriteScript(PathOf("end"), "");
  ASSERT_THAT(Muster({"wait", job}), ExitsWith(0));
  EXPECT_THAT(CompareWithSeq(job, 9'500'100), Prints(""));
  EXPECT_LT(std::filesystem::file_size(PathOf("state/output/1/0")), 67 << 20);
}

TEST_F(KeptOutputTest, OutputThatWasNotSyncedIsSentAgainAfterALossOfPower) {
  environment_["LD_PRELOAD"] = ProgramPath("libfailing_sync.so");
  StartController("state");
  environment_.erase("LD_PRELOAD");
  StartAgent();
  const std::string job = Submit("touch disk-is-broken; echo result");
  ASSERT_TRUE(Eventually([&] {
    return CountOf(controller_->err(), "has to wait") + CountOf(controller_->err(), "the end of") >
           0;
  }));
  controller_.reset();
  std::filesystem::resize_file(PathOf("state/output/1/0"), 0);
  StartController("state");
  EXPECT_THAT(Muster({"attach", job}), Prints("result\n"));
}

TEST_F(KeptOutputTest, RmForgetsFinishedJobsForGoodAndLeavesOthers) {
  Start("state");
  for (int job = 1; job <= 4; ++job) Finish("echo kept");
  Submit("until [ -e go ]; do sleep 0.01; done");
  EXPECT_THAT(Muster({"rm", "1", "3-5"}), FailsWith(125, "job 5 has not finished"));
  EXPECT_THAT(Muster({"rm", "1"}), FailsWith(125, "there is no job 1"));
  EXPECT_THAT(Shell("echo state/output/[0-9]*"), Prints("state/output/2\n"));
  WriteScript(PathOf("go"), "");
  ASSERT_THAT(Muster({"wait", "5"}), ExitsWith(0));
  EXPECT_THAT(Muster({"rm", "5"}), Prints(""));
  StartController("state");
  EXPECT_EQ(Lines(Muster({"ps", "--all"}).out).size(), 2);
  EXPECT_THAT(Muster({"logs", "2"}), Prints("kept\n"));
  EXPECT_EQ(Finish("true"), "6");
}

}  // namespace
}  // namespace muster::test
