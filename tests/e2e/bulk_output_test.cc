// Output in such amounts that it goes to `muster run` through shared memory.

#include <csignal>

#include "common/base/output_ring.h"
#include "tests/support/service.h"

namespace muster::test {
namespace {

class BulkOutputTest : public Service {
 protected:
  // Of what `seq 3000000` prints, which is 23 MB.
  void SetUp() override {
    Service::SetUp();
    ASSERT_THAT(Execute(Inside({"sh", "-c", "seq 3000000 >numbers"})), Prints(""));
    numbers_ = ReadFile(PathOf("numbers")).value_or("");
  }

  std::string numbers_;
};

TEST_F(BulkOutputTest, ItIsWholeAlsoForASlowReaderAndBehindAnUnfinishedLine) {
  const std::string script = R"sh(
    if [ $MUSTER_RANK = 0 ]; then printf 'held '; until [ -e go ]; do sleep 0.01; done; echo on
    else sleep 0.2; head -n 1500000 numbers; touch go; tail -n 1500000 numbers; fi)sh";
  const Outcome outcome = Execute(
      Inside({"sh", "-c", R"("$0" run -n 2 sh -c "$1" | { head -c 9000000; sleep 0.3; cat; })",
              MusterPath(), script}));
  std::string rest = outcome.out;
  for (const std::string_view word : {"held ", "on\n"}) rest.erase(rest.find(word), word.size());
  EXPECT_TRUE(rest == numbers_) << outcome.err;
}

TEST_F(BulkOutputTest, AnotherReaderIsToldWhatItHasMissedAndGetsAllThatFollows) {
  Process run(Script(1,
                     "cat numbers; until [ -e go ]; do sleep 0.01; done; echo more; sleep 0.5; "
                     "head -n 100000 numbers"));
  ASSERT_TRUE(run.AwaitOut("\n3000000\n"));
  Process logs(MusterCommand({"logs", "--follow", "1"}));
  ASSERT_TRUE(logs.AwaitOut("\n"));
  Go();
  const std::string later = "more\n" + numbers_.substr(0, numbers_.find("100001\n"));
  EXPECT_TRUE(run.Wait().out == numbers_ + later);
  const Outcome seen = logs.Wait();
  EXPECT_TRUE(seen.out.ends_with(later));
  EXPECT_THAT(seen.err, HasSubstr("bytes of output are no longer kept"));
}

TEST_F(BulkOutputTest, NoneIsLostOrRepeatedWhenTheServiceIsKilled) {
  Process run(Script(1,
                     "head -n 1500000 numbers; for part in $(seq 16 30); do "
                     "head -n ${part}00000 numbers | tail -n 100000 >part; cat part; done"));
  ASSERT_TRUE(run.AwaitOut("\n1600000\n"));
  for (const pid_t pid : ProcessesNamed("muster")) {
    if (pid != run.pid()) kill(pid, SIGKILL);
  }
  ASSERT_TRUE(Eventually([&] { return Muster({"up", "--slots", "4"}).status == 0; }));
  const Outcome outcome = run.Wait();
  EXPECT_TRUE(outcome.status == 0 && outcome.out == numbers_) << outcome.err;
}

TEST(OutputRingTest, OnlyOneWriterWithTheTokenGetsItAndNothingUnfreedIsOverwritten) {
  const std::shared_ptr<const OutputRing> reader = OutputRing::Create();
  OutputRing::Address stranger = reader->address();
  stranger.token = "another";
  EXPECT_FALSE(OutputRing::Claim(stranger));
  OutputRing writer = OutputRing::Claim(reader->address()).value();
  EXPECT_FALSE(OutputRing::Claim(reader->address()));

  constexpr size_t kPiece = 3 << 20;
  const auto put = [&](char letter) {
    char* room = writer.Room(kPiece);
    if (room == nullptr) return UINT64_MAX;
    std::fill_n(room, kPiece, letter);
    return writer.Keep({room, kPiece});
  };
  const uint64_t first = put('a');
  const uint64_t second = put('b');
  EXPECT_EQ(put('c'), UINT64_MAX);
  reader->FreeUpTo(first + kPiece);
  const uint64_t third = put('c');
  EXPECT_TRUE(reader->Read(second, kPiece) == std::string(kPiece, 'b'));
  EXPECT_TRUE(reader->Read(third, kPiece) == std::string(kPiece, 'c'));
}

}  // namespace
}  // namespace muster::test
