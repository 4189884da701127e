// Messages between agents.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "agent/relay/grid.h"
#include "agent/relay/tree.h"
#include "common/text.h"
#include "tests/unit/network.h"

namespace muster::agent {
namespace {

using test::PeerNamed;
using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

wire::PeerMessage Saying(const std::string& text) {
  wire::PeerMessage message;
  message.mutable_fence_broken()->set_reason(text);
  return message;
}

// What happens is written down as a transcript.
class RelayTest : public ::testing::Test {
 protected:
  RelayTest() {
    for (const std::string name : {"a", "b", "c", "d"}) {
      relays_[name] = &network_.Add(
          name,
          {.on_message =
               [this, name](const wire::Peer& from, const wire::PeerMessage& message) {
                 const std::string& text = message.fence_broken().reason();
                 events_.push_back(Cat(name, " got ", text.size() > 9 ? Cat(text.size()) : text,
                                       " from ", from.name()));
               },
           .on_link_lost =
               [this, name](const std::string& node) {
                 events_.push_back(Cat(name, " lost ", node));
               }});
    }
  }

  void Send(const std::string& from, const std::vector<std::string>& hops, const std::string& text,
            Messenger::Sent sent = nullptr) {
    Route route;
    for (const std::string& hop : hops) route.push_back(PeerNamed(hop));
    ASSERT_TRUE(relays_[from]->Send(route, Saying(text), std::move(sent)).ok());
  }

  Messenger::Sent Noted() {
    return [this](const absl::Status& status) {
      events_.emplace_back(status.ok() ? "sent" : "failed");
    };
  }

  std::vector<std::string> Run() {
    network_.clock.Run();
    return std::exchange(events_, {});
  }

  std::vector<std::string> events_;
  test::Network network_;
  std::map<std::string, Relay*> relays_;
};

TEST_F(RelayTest, SendsAreAsynchronousAndOrderedHoweverLarge) {
  Send("a", {"b"}, std::string(5'000'000, 'x'));
  Send("a", {"b"}, "second");
  EXPECT_THAT(events_, ElementsAre());
  EXPECT_THAT(Run(), ElementsAre("b got 5000000 from a", "b got second from a"));
}

TEST_F(RelayTest, ASendReportsCompletionOrFailure) {
  Send("a", {"b"}, "hi", Noted());
  EXPECT_THAT(Run(), UnorderedElementsAre("sent", "b got hi from a"));
  Send("a", {"nowhere"}, "hi", Noted());
  EXPECT_THAT(Run(), ElementsAre("failed"));
}

TEST_F(RelayTest, AMessageDoesNotReachAnotherAgentThatHasItsAddress) {
  for (const char* there : {"a", "c"}) {
    wire::Peer misplaced = PeerNamed(there);
    misplaced.set_name("b");
    ASSERT_TRUE(relays_["a"]->Send({misplaced}, Saying("hi"), Noted()).ok());
    EXPECT_THAT(Run(),
                ::testing::AllOf(::testing::Contains("failed"),
                                 ::testing::Each(::testing::Not(::testing::HasSubstr("got")))));
  }
}

TEST_F(RelayTest, AnInvalidPeerOrTypeIsRefusedAtTheCall) {
  Relay& a = *relays_["a"];
  EXPECT_TRUE(absl::IsInvalidArgument(a.Send({}, Saying("hi"), Noted())));
  EXPECT_TRUE(absl::IsInvalidArgument(a.Send({PeerNamed("")}, Saying("hi"), Noted())));
  EXPECT_TRUE(absl::IsInvalidArgument(a.Send({PeerNamed("b")}, wire::PeerMessage(), Noted())));
  EXPECT_THAT(Run(), ElementsAre());
}

TEST_F(RelayTest, AMessageToOneselfIsQueuedAndCompletesBeforeItArrives) {
  Send("a", {"a"}, "hi", Noted());
  EXPECT_THAT(events_, ElementsAre());
  EXPECT_THAT(Run(), ElementsAre("sent", "a got hi from a"));
  EXPECT_EQ(relays_["a"]->link_count(), 0);
}

TEST_F(RelayTest, OneLinkIsKeptAndServesBothDirections) {
  for (const auto& [from, to] : {std::pair("a", "b"), {"b", "a"}, {"a", "b"}}) {
    Send(from, {to}, "hi");
    EXPECT_EQ(Run().size(), 1);
  }
  EXPECT_EQ(relays_["a"]->link_count(), 1);
}

TEST_F(RelayTest, WhenALinkDropsTheRoutesThroughItGoAndTheOthersStay) {
  Send("a", {"b", "d"}, "via b");
  EXPECT_THAT(Run(), ElementsAre("d got via b from a"));
  EXPECT_EQ(relays_["a"]->link_count(), 1);

  network_.Cut("a", "b");
  EXPECT_THAT(Run(), UnorderedElementsAre("a lost b", "b lost a"));
  Send("a", {"c", "d"}, "via c");
  EXPECT_THAT(Run(), ElementsAre("d got via c from a"));
  EXPECT_EQ(relays_["c"]->link_count(), 2);
  Send("a", {"b", "d"}, "around b");
  EXPECT_THAT(Run(), ElementsAre("d got around b from a"));
}

TEST_F(RelayTest, AHopThatCannotBeReachedIsPassedOver) {
  Send("a", {"b", "nowhere", "d"}, "hi");
  EXPECT_THAT(Run(), ElementsAre("d got hi from a"));
}

TEST(TreeTest, ChildrenAndParentsAgree) {
  const Tree tree(7, 2);
  EXPECT_THAT(tree.ChildrenOf(2), ElementsAre(5, 6));
  EXPECT_THAT(tree.ChildrenOf(3), ElementsAre());
  EXPECT_EQ(tree.ParentOf(6), 2);
}

TEST(GridTest, NoNodeNeedsMoreLinksThanARowAndAColumn) {
  constexpr uint32_t kSize = 93;  // Ten by ten, with a short last row.
  const Grid grid(kSize);
  std::vector<std::set<uint32_t>> links(kSize);
  for (uint32_t pair = 0; pair < kSize * kSize; ++pair) {
    const uint32_t from = pair / kSize;
    const uint32_t to = pair % kSize;
    const uint32_t hop = grid.Corner(from, to).value_or(to);
    links.at(hop).insert({from, to});
    links[from].insert(hop);
  }
  for (const std::set<uint32_t>& peers : links) EXPECT_LE(peers.size(), 19);
}

}  // namespace
}  // namespace muster::agent
