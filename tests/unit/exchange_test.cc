// The exchange on several nodes, where the order of events and the passing of time can be chosen.

#include "agent/exchange/exchange.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "tests/unit/network.h"

namespace muster::agent {
namespace {

using local::Patience;
using ::testing::HasSubstr;

constexpr uint32_t kNodes = 7;
constexpr uint32_t kRanksEach = 2;
constexpr uint32_t kRanks = kNodes * kRanksEach;
constexpr const char* kJob = "job";

// "waiting" until it is answered; then "OK" or the error.
using Answer = std::shared_ptr<std::string>;

std::string NodeName(uint32_t node) { return "n" + std::to_string(node); }

struct Node final : Messenger {
  Node(test::Network& network, uint32_t index)
      : name(NodeName(index)),
        relay(network.Add(
            name,
            {.on_message = std::bind_front(&Exchange::Receive, &exchange),
             .on_link_lost = [this](const std::string& node) { exchange.NoteLinkLost(node); }})),
        exchange({network.clock,
                  *this,
                  name,
                  {.tree_width = 2},
                  [](const JobData&, Rank) { return false; }},
                 [](const std::string& /*nspace*/) {}, {.per_client = 4, .total = 6}) {}

  absl::Status Send(Route route, const wire::PeerMessage& message, Sent done) override {
    sent.push_back(message);
    return relay.Send(std::move(route), message, std::move(done));
  }

  std::string name;
  Relay& relay;
  Exchange exchange;
  std::vector<wire::PeerMessage> sent;
};

class ExchangeCoreTest : public ::testing::Test {
 protected:
  ExchangeCoreTest() {
    outline_.set_nspace(kJob);
    RankMap map;
    map.Append(NodeId{0}, kRanksEach, kNodes);
    StoreMap(map, *outline_.mutable_layout());
    NameList names;
    NameList addresses;
    for (uint32_t index = 0; index < kNodes; ++index) {
      nodes_.emplace_back(network_, index);
      names.Append(NodeName(index));
      addresses.Append(test::PeerNamed(NodeName(index)).address());
    }
    *outline_.mutable_node_names() = ToProto(names);
    *outline_.mutable_node_addresses() = ToProto(addresses);
  }

  void Launch(uint32_t node) {
    nodes_[node].exchange.jobs().Add(*JobData::Create(outline_, NodeName(node)));
  }
  void LaunchAll() {
    for (uint32_t node = 0; node < kNodes; ++node) Launch(node);
  }

  Exchange& Of(Rank rank) { return nodes_[rank / kRanksEach].exchange; }
  std::shared_ptr<JobData> JobOf(Rank rank) { return Of(rank).jobs().Find(kJob); }
  void Run(absl::Duration duration = absl::ZeroDuration()) { network_.clock.Run(duration); }

  void Put(Rank rank, const std::string& value) {
    const local::Entry entry{Scope::kGlobal, "key", value};
    ASSERT_TRUE(Of(rank).Commit(*JobOf(rank), rank, {&entry, 1}).ok());
  }

  std::string Held(Rank reader, Rank owner) {
    const segment::Record* record = JobOf(reader)->segment().Find({Scope::kGlobal, owner, "key"});
    return record == nullptr ? "none" : std::string(record->value());
  }

  std::shared_ptr<Waiter> Open(Rank rank, const Answer& answer,
                               std::optional<absl::Duration> timeout = {}) {
    return Of(rank).waits().Open(
        ClientId{100 + rank}, timeout,
        [answer](const absl::Status& status) { *answer = status.ToString(); });
  }

  Answer Fence(Rank rank, Collect collect = Collect::kBelowCutoff, uint64_t id = 0) {
    Answer answer = std::make_shared<std::string>("waiting");
    Of(rank).fences().Enter(
        JobOf(rank), rank, {{kJob, kAllRanks}},
        {id == 0 ? ++last_id_ : id, Protocol::kPmix, collect, Open(rank, answer)});
    return answer;
  }

  std::vector<Answer> FenceAll(Collect collect, Rank begin = 0, Rank end = kRanks) {
    std::vector<Answer> answers;
    for (Rank rank = begin; rank < end; ++rank) answers.push_back(Fence(rank, collect));
    Run();
    return answers;
  }

  Answer Get(Rank reader, Rank owner, Patience patience = Patience::kWait) {
    Answer answer = std::make_shared<std::string>("waiting");
    if (const auto waiter = Open(reader, answer, absl::Minutes(10))) {
      Of(reader).modex().Get(JobOf(reader), {kJob, owner, "key", patience}, waiter);
    }
    return answer;
  }

  static auto All(const std::string& text) {
    return ::testing::Each(::testing::Pointee(HasSubstr(text)));
  }

  test::Network network_;
  std::deque<Node> nodes_;
  wire::JobOutline outline_;
  uint64_t last_id_ = 0;
};

TEST_F(ExchangeCoreTest, AFenceReleasesOnlyWhenAllHaveEnteredThoughLinksKeepDropping) {
  LaunchAll();
  std::minstd_rand random;
  std::vector<Rank> order(kRanks);
  std::iota(order.begin(), order.end(), 0);
  for (int round = 0; round < 200; ++round) {
    std::shuffle(order.begin(), order.end(), random);
    std::vector<Answer> answers;
    for (const Rank rank : order) {
      ASSERT_THAT(answers, All("waiting")) << "round " << round;
      Put(rank, std::to_string(round));
      answers.push_back(Fence(rank));
      // Now and then a link breaks while messages are on their way.
      const uint32_t child = 1 + random() % (kNodes - 1);
      const auto cut = [this, child] { network_.Cut(NodeName(child), NodeName((child - 1) / 2)); };
      if (random() % 3 == 0) network_.clock.PostAfterTasks(random() % 12, cut);
      Run(absl::Milliseconds(random() % 400));
      network_.Heal();
    }
    Run(absl::Seconds(5));
    ASSERT_THAT(answers, All("OK")) << "round " << round;
    for (const Rank rank : order) ASSERT_EQ(Held(rank, order.back()), std::to_string(round));
  }
}

TEST_F(ExchangeCoreTest, AFenceCostsTwoMessagesALinkAndCarriesDataOnce) {
  LaunchAll();
  Put(kRanks - 1, "value");
  for (int round = 0; round < 2; ++round) ASSERT_THAT(FenceAll(Collect::kBelowCutoff), All("OK"));
  Run(absl::Minutes(1));
  size_t messages = 0;
  for (const Node& node : nodes_) messages += node.sent.size();
  EXPECT_EQ(messages, 2 * 2 * (kNodes - 1));
  EXPECT_EQ(nodes_.back().sent.at(0).fence_up().gathered().data_size(), 1);
  EXPECT_EQ(nodes_.back().sent.at(1).fence_up().gathered().data_size(), 0);
}

TEST_F(ExchangeCoreTest, MessagesWaitForAJobThatHasNotReachedTheNodeYet) {
  for (uint32_t node = 1; node < kNodes; ++node) Launch(node);
  const std::vector<Answer> early = FenceAll(Collect::kNo, kRanksEach);
  const Answer get = Get(5, 0);
  Run(absl::Seconds(1));
  Launch(0);
  Put(0, "late");
  EXPECT_THAT(FenceAll(Collect::kNo, 0, kRanksEach), All("OK"));
  EXPECT_THAT(early, All("OK"));
  EXPECT_EQ(*get, "OK");
}

TEST_F(ExchangeCoreTest, ARequestSentAgainIsNotTakenForTheNextFence) {
  LaunchAll();
  ASSERT_THAT(FenceAll(Collect::kNo), All("OK"));
  EXPECT_EQ(*Fence(0, Collect::kNo, /*id=*/1), "OK");
  EXPECT_EQ(*Fence(0), "waiting");
}

TEST_F(ExchangeCoreTest, AFenceFailsEverywhereIfAWholeNodeHasExited) {
  LaunchAll();
  for (const Rank rank : {kRanks - 2, kRanks - 1}) Of(rank).NoteExit(*JobOf(rank), rank);
  const std::vector<Answer> answers = FenceAll(Collect::kNo, 0, kRanks - 2);
  Run(absl::Seconds(5));
  EXPECT_THAT(answers, All("on n6 has exited"));
  EXPECT_THAT(*Fence(0), HasSubstr("has exited"));
}

TEST_F(ExchangeCoreTest, AFenceFailsInTheEndIfAPeerCannotBeReached) {
  LaunchAll();
  network_.Cut("n0", "n1");
  const std::vector<Answer> answers = FenceAll(Collect::kNo);
  Run(absl::Seconds(330));
  EXPECT_THAT(answers, All("waiting"));
  Run(absl::Minutes(1));
  EXPECT_THAT(answers, All("cannot send to"));
}

TEST_F(ExchangeCoreTest, GetsForOneRankShareOneFetchAndAreEachAnswered) {
  LaunchAll();
  Put(13, "value");
  const std::vector<Answer> answers = {Get(0, 13), Get(0, 13), Get(1, 13)};
  Run();
  EXPECT_THAT(answers, All("OK"));
  EXPECT_EQ(*Get(1, 13), "OK");
  EXPECT_EQ(nodes_[0].sent.size(), 1);
}

TEST_F(ExchangeCoreTest, AFenceWithoutDataMakesAnOldCopyStale) {
  LaunchAll();
  Put(13, "old");
  ASSERT_THAT(FenceAll(Collect::kBelowCutoff), All("OK"));
  ASSERT_THAT(FenceAll(Collect::kNo), All("OK"));
  EXPECT_TRUE(JobOf(0)->segment().IsCurrent(13));
  Put(13, "new");
  ASSERT_THAT(FenceAll(Collect::kNo), All("OK"));
  const Answer answer = Get(0, 13, Patience::kAskOwner);
  Run();
  EXPECT_EQ(*answer, "OK");
  EXPECT_EQ(Held(0, 13), "new");
}

TEST_F(ExchangeCoreTest, AGetThatMayNotWaitIsNotHeldUpByOneThatDoes) {
  LaunchAll();
  const Answer patient = Get(0, 13);
  Run();
  const Answer hasty = Get(1, 13, Patience::kAskOwner);
  Run();
  EXPECT_THAT(*hasty, HasSubstr("NOT_FOUND"));
  EXPECT_EQ(*patient, "waiting");
  network_.Cut("n0", "n6");
  Put(13, "value");
  Run(absl::Seconds(1));
  network_.Heal();
  Run(absl::Seconds(10));
  EXPECT_EQ(*patient, "OK");
}

TEST_F(ExchangeCoreTest, TheTableOfWaitingRequestsIsBoundedAndHasDeadlines) {
  LaunchAll();
  const std::vector<Answer> waiting = {Get(0, 1), Get(0, 1), Get(0, 2),
                                       Get(0, 3), Get(1, 0), Get(1, 0)};
  EXPECT_THAT(waiting, All("waiting"));
  EXPECT_THAT((std::vector{Get(0, 1), Get(1, 0)}), All("RESOURCE_EXHAUSTED"));
  Run(absl::Minutes(10));
  EXPECT_THAT(waiting, All("DEADLINE_EXCEEDED"));
  EXPECT_EQ(Of(0).waits().size(), 0);
}

TEST_F(ExchangeCoreTest, AJobThatGoesAnswersAllThatWaitsForIt) {
  LaunchAll();
  const Answer get = Get(0, 13);
  const Answer fence = Fence(0);
  Of(0).RemoveJob(kJob);
  EXPECT_THAT(*get, HasSubstr("NOT_FOUND"));
  EXPECT_THAT(*fence, HasSubstr("has ended"));
}

}  // namespace
}  // namespace muster::agent
