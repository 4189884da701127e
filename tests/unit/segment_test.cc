#include <gtest/gtest.h>
#include <sys/wait.h>

#include "agent/exchange/segment_writer.h"

namespace muster::agent {
namespace {

std::string Read(segment::Reader& reader, const segment::Name& name) {
  const segment::Record* record = reader.Find(name);
  return record == nullptr ? "none" : std::string(record->value());
}

class SegmentTest : public ::testing::Test {
 protected:
  void Append(Scope scope, Rank rank, const std::string& key, const std::string& value) {
    ASSERT_TRUE(writer_.Append(scope, rank, key, value).ok());
  }

  SegmentWriter writer_ = *SegmentWriter::Create(4, /*max_bytes=*/64 << 20);
  segment::Reader reader_ = *segment::Reader::Map(writer_.ShareForReading().get());
};

TEST_F(SegmentTest, LocalReadersSeeTheNewestValueThatIsForThem) {
  Append(Scope::kGlobal, 1, "k", "global");
  Append(Scope::kLocal, 1, "k", "local");
  Append(Scope::kRemote, 1, "k", "remote");
  Append(Scope::kShared, 2, "k", "shared");
  EXPECT_EQ(Read(reader_, {Scope::kGlobal, 1, "k"}), "local");
  EXPECT_EQ(Read(reader_, {Scope::kGlobal, kAnyRank, "k"}), "local");
  EXPECT_EQ(Read(reader_, {Scope::kGlobal, 2, "k"}), "none");
  EXPECT_EQ(Read(reader_, {Scope::kShared, kAnyRank, "k"}), "shared");
}

TEST_F(SegmentTest, ExportsWhatIsNewAndNotLocal) {
  Append(Scope::kGlobal, 1, "old", "");
  const segment::Offset since = writer_.EntryOf(1).newest_record;
  for (const Scope scope : {Scope::kRemote, Scope::kLocal, Scope::kShared})
    Append(scope, 1, "new", "");
  const std::vector<const segment::Record*> records = writer_.ExportedSince(1, since);
  ASSERT_EQ(records.size(), 2);
  EXPECT_EQ(records[0]->scope, Scope::kRemote);
  EXPECT_EQ(records[1]->scope, Scope::kShared);
}

TEST_F(SegmentTest, AReaderFollowsWhileFileAndIndexGrow) {
  constexpr int kKeys = 20'000;
  const auto value_of = [](int key) { return std::string(key % 500, static_cast<char>(key)); };
  const pid_t reading = fork();
  if (reading == 0) {
    alarm(120);
    for (int key = 0; key < kKeys; ++key) {
      const std::string name = std::to_string(key);
      while (reader_.Find({Scope::kGlobal, 0, name}) == nullptr) sched_yield();
      if (Read(reader_, {Scope::kGlobal, 0, name}) != value_of(key)) _exit(1);
    }
    _exit(0);
  }
  for (int key = 0; key < kKeys; ++key)
    Append(Scope::kGlobal, 0, std::to_string(key), value_of(key));
  int status = -1;
  waitpid(reading, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(SegmentTest, AFullSegmentRefusesAndLosesNothing) {
  Append(Scope::kGlobal, 0, "k", "kept");
  EXPECT_TRUE(absl::IsResourceExhausted(
      writer_.Append(Scope::kGlobal, 0, "k", std::string(64 << 20, 'x'))));
  EXPECT_EQ(Read(reader_, {Scope::kGlobal, 0, "k"}), "kept");
}

TEST_F(SegmentTest, OnlyTheKeptDescriptorLetsAnotherWriterGoOn) {
  writer_.Note(*writer_.OpenNote("note", 2))[1] = 42;
  EXPECT_FALSE(SegmentWriter::Adopt(writer_.ShareForReading()).ok());
  SegmentWriter next = *SegmentWriter::Adopt(writer_.ShareForKeeping());
  EXPECT_EQ(next.Note(*next.OpenNote("note", 2))[1], 42);
}

}  // namespace
}  // namespace muster::agent
