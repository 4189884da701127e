#include "cli/terminal/line_merger.h"

#include <gtest/gtest.h>

#include "tests/support/fake_executor.h"

namespace muster::cli {
namespace {

class LineMergerTest : public ::testing::Test {
 protected:
  void Add(uint32_t rank, const std::string& data, const std::string& tag = "", bool last = false) {
    v1::StreamOutputResponse output;
    v1::OutputChunk& chunk = *output.add_chunks();
    chunk.set_rank(rank);
    chunk.set_data(data);
    chunk.set_tag(tag);
    chunk.set_last(last);
    merger_.Add(output);
  }

  test::FakeExecutor clock_;
  std::string written_;
  LineMerger merger_{clock_, /*one_stream=*/true, [this](const v1::StreamOutputResponse& output) {
                       for (const v1::OutputChunk& chunk : output.chunks())
                         written_ += chunk.data();
                     }};
};

TEST_F(LineMergerTest, OthersWaitInOrderForTheHoldersNewlineOrItsEnd) {
  Add(0, "a");
  Add(1, "b");
  Add(2, "c\n");
  Add(1, "b\n");
  Add(2, "d");
  Add(1, "e\n");
  EXPECT_EQ(written_, "a");
  Add(0, "a\n");
  EXPECT_EQ(written_, "aa\nbb\nc\nd");
  Add(2, "", "", /*last=*/true);
  EXPECT_EQ(written_, "aa\nbb\nc\nde\n");
}

TEST_F(LineMergerTest, AHoldEndsAfterItsLimitWhichDoesNotRunWhileNothingIsReceived) {
  Add(0, "50%");
  Add(1, "line\n");
  merger_.SetPaused(true);
  clock_.Run(absl::Hours(1));
  merger_.SetPaused(false);
  EXPECT_EQ(written_, "50%");
  clock_.Run(LineMerger::kLongestHold);
  EXPECT_EQ(written_, "50%line\n");
}

TEST_F(LineMergerTest, ATaggedLineThatIsInterruptedEndsAndBeginsAgain) {
  Add(0, "[0] 50%", "[0] ");
  Add(1, "[1] line\n");
  clock_.Run(LineMerger::kLongestHold);
  Add(0, " 100%\n");
  EXPECT_EQ(written_, "[0] 50%\n[1] line\n[0]  100%\n");
}

TEST_F(LineMergerTest, WhatWaitsIsBoundedAndNeverLost) {
  Add(0, "x");
  Add(1, std::string(LineMerger::kMaxWaitingBytes, 'y'));
  EXPECT_EQ(written_.size(), LineMerger::kMaxWaitingBytes + 1);
  Add(0, "z");
  merger_.Finish();
  EXPECT_TRUE(written_.ends_with("yz"));
}

}  // namespace
}  // namespace muster::cli
