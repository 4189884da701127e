// The data server against a model that scans a list.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <list>
#include <random>

#include "common/text.h"
#include "controller/names/name_table.h"
#include "controller/store/memory_store.h"
#include "tests/support/fake_executor.h"

namespace muster::controller {
namespace {

class NameModel {
 public:
  struct Name {
    Party owner;
    v1::Range range;
    bool first_read;
    std::string key;
    std::string value;
  };

  bool Publish(const Name& name) {
    const bool taken = std::ranges::any_of(names_, [&](const Name& held) {
      return held.key == name.key && held.range == name.range && Sees(name.owner, held);
    });
    if (!taken) names_.push_back(name);
    return !taken;
  }

  // The value in the narrowest range, which has the highest number.
  std::optional<std::string> Take(const Party& reader, const std::string& key) {
    auto best = names_.end();
    for (auto name = names_.begin(); name != names_.end(); ++name) {
      if (name->key == key && Sees(reader, *name) &&
          (best == names_.end() || name->range > best->range))
        best = name;
    }
    if (best == names_.end()) return std::nullopt;
    std::string value = best->value;
    if (best->first_read) names_.erase(best);
    return value;
  }

  bool Unpublish(const Party& party, v1::Range range, const std::string& key) {
    return std::erase_if(names_, [&](const Name& name) {
             return name.key == key && name.range == range && name.owner.user == party.user &&
                    name.owner.job == party.job && name.owner.rank == party.rank &&
                    Sees(party, name);
           }) > 0;
  }

  void EndJob(JobId job) {
    std::erase_if(names_,
                  [&](const Name& name) { return name.owner.job == job && !name.first_read; });
  }

 private:
  static bool Sees(const Party& reader, const Name& name) {
    const Party& owner = name.owner;
    if (reader.user != owner.user) return false;
    if (name.range == v1::RANGE_NODE) return reader.node == owner.node;
    if (name.range == v1::RANGE_JOB) return reader.job == owner.job;
    return name.range != v1::RANGE_RANK || (reader.job == owner.job && reader.rank == owner.rank);
  }

  std::vector<Name> names_;
};

class NamesTest : public ::testing::Test {
 protected:
  NamesTest() { Reload({}); }

  void Reload(NameTable::Quota quota) {
    table_.emplace(clock_, store_, quota);
    table_->Load([](const absl::Status& status) { ASSERT_TRUE(status.ok()); });
    clock_.Run();
  }

  absl::Status Publish(const NameModel::Name& name) {
    v1::PublishRequest request;
    request.set_range(name.range);
    if (name.first_read) request.set_persistence(v1::PERSISTENCE_FIRST_READ);
    request.add_entries()->set_key(name.key);
    request.mutable_entries(0)->mutable_value()->set_text(name.value);
    absl::Status result = absl::UnknownError("no answer");
    table_->Publish(name.owner, request, [&](const absl::Status& status) { result = status; });
    clock_.Run();
    return result;
  }

  bool Unpublish(const Party& party, v1::Range range, const std::string& key) {
    v1::UnpublishRequest request;
    request.set_range(range);
    request.add_keys(key);
    bool removed = false;
    table_->Unpublish(party, request, [&](const absl::Status& status) { removed = status.ok(); });
    clock_.Run();
    return removed;
  }

  struct Lookup {
    Party party;
    std::string key;
    absl::StatusOr<std::string> answer = absl::UnknownError("no answer");
    Subscription wait;
  };

  Lookup& Look(const Party& party, const std::string& key, bool wait) {
    Lookup& lookup = lookups_.emplace_back(Lookup{party, key});
    v1::LookupRequest request;
    request.add_keys(key);
    request.set_wait(wait);
    lookup.wait = table_->Lookup(party, request, [&lookup](const auto& entries) {
      lookup.answer = entries.ok() ? absl::StatusOr<std::string>(entries->at(0).value().text())
                                   : entries.status();
    });
    clock_.Run();
    return lookup;
  }

  // Those that wait are served in the order they came.
  void CheckLookups() {
    std::erase_if(lookups_, [&](const Lookup& lookup) {
      const std::optional<std::string> expected = model_.Take(lookup.party, lookup.key);
      EXPECT_EQ(lookup.answer.value_or("nothing"), expected.value_or("nothing"));
      EXPECT_EQ(absl::IsUnknown(lookup.answer.status()), !expected && lookup.wait);
      return !absl::IsUnknown(lookup.answer.status());
    });
  }

  void TakeRandomStep(std::mt19937& random) {
    constexpr std::array kRanges = {v1::RANGE_SESSION, v1::RANGE_NODE, v1::RANGE_JOB,
                                    v1::RANGE_RANK};
    const JobId job{1 + random() % 4};
    const Rank rank = random() % 2;
    const NameModel::Name name{
        .owner = {job == JobId{4} ? "bob" : "alice", job, rank, job, "", Cat("n", rank)},
        .range = kRanges[random() % kRanges.size()],
        .first_read = random() % 3 == 0,
        .key = Cat("key", random() % 6),
        .value = Cat(random())};
    const uint32_t choice = random() % 100;
    if (choice < 35) {
      EXPECT_EQ(Publish(name).ok(), model_.Publish(name));
    } else if (choice < 50) {
      EXPECT_EQ(Unpublish(name.owner, name.range, name.key),
                model_.Unpublish(name.owner, name.range, name.key));
    } else if (choice < 90) {
      Look(name.owner, name.key, /*wait=*/choice < 70);
    } else if (choice < 94) {
      table_->Expire(job, [](const wire::NameRecord& /*name*/) { return true; });
      model_.EndJob(job);
    } else if (choice < 99) {
      if (!lookups_.empty()) lookups_.pop_front();
    } else {
      lookups_.clear();
      clock_.Run();
      Reload({});
    }
    clock_.Run();
    CheckLookups();
  }

  test::FakeExecutor clock_;
  MemoryStore store_{clock_};
  std::optional<NameTable> table_;
  NameModel model_;
  std::list<Lookup> lookups_;
};

TEST_F(NamesTest, AgreesWithTheModel) {
  for (uint32_t seed = 1; seed <= 20; ++seed) {
    std::mt19937 random(seed);
    for (int step = 0; step < 500; ++step) {
      TakeRandomStep(random);
      ASSERT_FALSE(HasFailure()) << "seed " << seed << ", step " << step;
    }
  }
}

TEST_F(NamesTest, AWaitHasNoDeadlineOfItsOwn) {
  const Lookup& lookup = Look({"alice"}, "port", /*wait=*/true);
  clock_.Run(absl::Hours(100));
  ASSERT_TRUE(Publish({{"alice"}, v1::RANGE_SESSION, false, "port", "open"}).ok());
  EXPECT_EQ(lookup.answer.value_or(""), "open");
}

TEST_F(NamesTest, RefusalsSayWhichLimitItIs) {
  using ::testing::HasSubstr;
  Reload({.names = 2, .bytes = 1000, .waiters = 1});
  const auto publish = [&](const std::string& user, const std::string& key, size_t bytes) {
    return Publish({{user}, v1::RANGE_SESSION, false, key, std::string(bytes, 'v')}).ToString();
  };
  EXPECT_THAT(publish("alice", std::string(512, 'k'), 1), HasSubstr("1 to 511 bytes"));
  EXPECT_THAT(publish("alice", "a", (1 << 20) + 1), HasSubstr("larger than 1 MiB"));
  EXPECT_THAT(publish("alice", "a", 1000), HasSubstr("may publish 2 names of 1000 bytes"));
  EXPECT_EQ(publish("alice", "a", 1) + publish("alice", "b", 1) + publish("bob", "c", 1), "OKOKOK");
  EXPECT_THAT(publish("alice", "c", 1), HasSubstr("RESOURCE_EXHAUSTED"));
  EXPECT_THAT(publish("", "c", 1), HasSubstr("no user"));
  Look({"alice"}, "x", /*wait=*/true);
  EXPECT_THAT(Look({"alice"}, "y", /*wait=*/true).answer.status().ToString(),
              HasSubstr("lookups waiting"));
}

}  // namespace
}  // namespace muster::controller
