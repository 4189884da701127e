// Messages between hosts, which no job can send at will: tests/programs/relay_peer.cc does.

#include <csignal>

#include "tests/cluster/cluster.h"

namespace muster::test {
namespace {

class ClusterRelayTest : public Cluster {
 protected:
  void SetUp() override {
    Cluster::SetUp();
    if (IsSkipped() || HasFailure()) return;
    for (const std::string host : {"n1", "n2", "n3", "n4"}) {
      Command command = Inside({"on-host", host, ProgramPath("relay_peer"), host, "agent"});
      command.input.reset();
      const Process& peer = peers_.try_emplace(host, command).first->second;
      ASSERT_TRUE(peer.AwaitOut("up\n")) << peer.err();
    }
  }
  void TearDown() override {
    peers_.clear();
    Cluster::TearDown();
  }

  void Send(const std::string& lines) const { peers_.at("n1").Write(lines); }
  bool Says(const std::string& host, const std::string& lines) const {
    return peers_.at(host).AwaitOut(lines);
  }

  std::map<std::string, Process> peers_;
};

TEST_F(ClusterRelayTest, SendsAreAsynchronousOrderedAndReported) {
  peers_.at("n2").Signal(SIGSTOP);
  Send("much n2\nsecond n2\n");
  EXPECT_TRUE(Says("n1", "took much\ntook second\n"));
  peers_.at("n2").Signal(SIGCONT);
  EXPECT_TRUE(Says("n2", "got 5000000 from n1\ngot second from n1\n"));
  EXPECT_TRUE(Says("n1", "sent much\nsent second\n"));
  Send("astray n5\n");
  EXPECT_TRUE(Says("n1", "failed astray\n"));
}

TEST_F(ClusterRelayTest, AnInvalidPeerOrTypeIsRefusedAtTheCall) {
  Send("unaddressed\nnothing n2\n");
  EXPECT_TRUE(Says("n1", "up\nrefused unaddressed\nrefused nothing\n"));
}

TEST_F(ClusterRelayTest, AMessageToOneselfIsQueuedAndNeedsNoNetwork) {
  Send("note n1\n");
  EXPECT_TRUE(Says("n1", "up\ntook note\nsent note\ngot note from n1\n"));
  EXPECT_THAT(Execute(Inside({"on-host", "n1", "ss", "-Htn"})), Prints(""));
}

TEST_F(ClusterRelayTest, WhenALinkDropsTheRoutesThroughItGoAndTheOthersStay) {
  Send("first n2 n4\n");
  ASSERT_TRUE(Says("n4", "got first from n1\n"));
  peers_.erase("n2");
  ASSERT_TRUE(Says("n1", "lost n2\n"));
  // What is held up with n3 has gone through it, and what overtakes that has not.
  peers_.at("n3").Signal(SIGSTOP);
  Send("through n3 n4\naround n2 n4\n");
  EXPECT_TRUE(Says("n4", "got around from n1\n"));
  peers_.at("n3").Signal(SIGCONT);
  EXPECT_TRUE(Says("n4", "got around from n1\ngot through from n1\n"));
}

}  // namespace
}  // namespace muster::test
