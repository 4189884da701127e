// Clients that misbehave on the agent's socket while a job runs. The job must go on.

#include <poll.h>
#include <sys/socket.h>

#include <optional>

#include "common/base/frame_socket.h"
#include "common/base/local_protocol.h"
#include "common/base/posix.h"
#include "common/base/unix_socket.h"
#include "tests/support/sandbox.h"

namespace muster::test {
namespace {

using local::Code;

struct Told {
  Code code;
  std::string text;
  uint64_t tag;
};

MATCHER_P2(Says, code, text, "") {
  return arg && arg->code == code && arg->text.find(text) != std::string::npos;
}

std::string RawFrame(uint16_t type, const std::string& body, uint64_t tag, uint32_t claimed_bytes) {
  const FrameHeader header{.body_bytes = claimed_bytes, .type = type, .tag = tag};
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + body;
}

class Client {
 public:
  explicit Client(const std::string& address)
      : socket_(ConnectUnix(address), {local::kMaxBodyBytes}) {}

  int fd() const { return socket_.fd(); }
  void Write(std::string_view bytes) const { WriteAll(fd(), bytes); }

  // Nothing if the agent closes the connection instead.
  std::optional<Told> Read() {
    while (true) {
      if (const std::optional<Frame> frame = socket_.Next()) {
        const local::Reply reply = Decode<local::Reply>(frame->body).value();
        return Told{reply.code, std::string(reply.payload), frame->tag};
      }
      pollfd readable{.fd = fd(), .events = POLLIN};
      if (poll(&readable, 1, std::chrono::milliseconds(kPatience).count()) != 1)
        throw std::runtime_error("no answer");
      if (!socket_.Fill()) return std::nullopt;
    }
  }

  std::optional<Told> Ask(const std::string& bytes) {
    Write(bytes);
    return Read();
  }

 private:
  FrameSocket socket_;
};

// Two ranks wait for a file before they wire up, and meanwhile the test has their credentials.
class SocketTest : public Sandbox {
 protected:
  void SetUp() override {
    run_.emplace(Script(2,
                        "echo $MUSTER_AGENT_SOCKET $PMIX_NAMESPACE $MUSTER_JOB_SECRET >&2; until [ "
                        "-e go ]; do sleep 0.01; done; exec " +
                            ProgramPath("pmix_probe") + " wire-up collect 64 1"));
    ASSERT_TRUE(run_->AwaitErr("\n"));
    std::istringstream(run_->err()) >> address_ >> hello_.nspace >> hello_.secret;
  }

  void TearDown() override {
    WriteNewFile(PathOf("go"), "", 0600);
    EXPECT_THAT(run_->Wait(), Prints("passed\npassed\n"));
    Sandbox::TearDown();
  }

  void ExpectRefused(const std::string& bytes, Code code, const std::string& reason) const {
    Client client(address_);
    EXPECT_THAT(client.Ask(bytes), Says(code, reason));
    EXPECT_FALSE(client.Read());
  }

  std::optional<Process> run_;
  std::string address_;
  local::Hello hello_;
};

TEST_F(SocketTest, Junk) {
  ExpectRefused("GET / HTTP/1.1\r\nHost: x\r\n\r\n", Code::kExhausted, "above the limit");
  ExpectRefused(RawFrame(2, "0123456789abcdef", 1, 16), Code::kInvalid, "not its hello");
  ExpectRefused(EncodeFrame(local::Finalize{}), Code::kInvalid, "not its hello");
}

TEST_F(SocketTest, ATruncatedFrame) {
  Client client(address_);
  client.Write(EncodeFrame(hello_).substr(0, 30));
  shutdown(client.fd(), SHUT_WR);
  EXPECT_THAT(client.Read(), Says(Code::kInvalid, "cut short"));
}

TEST_F(SocketTest, AnOversizedLength) {
  ExpectRefused(RawFrame(2, "", 1, UINT32_MAX), Code::kExhausted,
                "4294967295 bytes is above the limit");
  Client admitted(address_);
  ASSERT_THAT(admitted.Ask(EncodeFrame(hello_)), Says(Code::kOk, ""));
  EXPECT_THAT(admitted.Ask(RawFrame(5, "", 1, UINT32_MAX)),
              Says(Code::kExhausted, "above the limit"));
  EXPECT_FALSE(admitted.Read());
}

TEST_F(SocketTest, AWrongSecretJobOrRank) {
  local::Hello hello = hello_;
  hello.secret.back() ^= 1;
  ExpectRefused(EncodeFrame(hello), Code::kDenied, "secret is wrong");
  ExpectRefused(EncodeFrame(local::Hello{.nspace = "other", .secret = hello_.secret}),
                Code::kDenied, "the job");
  hello = hello_;
  hello.rank = 2;
  ExpectRefused(EncodeFrame(hello), Code::kInvalid, "rank 2 is not on this node");
}

TEST_F(SocketTest, AnotherUserWithTheRightSecret) {
  MUSTER_REQUIRE(geteuid() == 0, "only root can connect as another user");
  ASSERT_EQ(seteuid(65534), 0);
  Client client(address_);
  ASSERT_EQ(seteuid(0), 0);
  EXPECT_THAT(client.Ask(EncodeFrame(hello_)), Says(Code::kDenied, "the user"));
}

TEST_F(SocketTest, AnUnknownVersionIsRefusedAndAWiderRangeNegotiated) {
  hello_.oldest_version = 90;
  hello_.newest_version = 99;
  ExpectRefused(EncodeFrame(hello_), Code::kUnsupported, "versions 90 to 99");
  hello_.oldest_version = 1;
  Client client(address_);
  EXPECT_EQ(Decode<local::Welcome>(client.Ask(EncodeFrame(hello_))->text)->version,
            local::kNewestVersion);
  EXPECT_THAT(client.Ask(EncodeFrame(local::Finalize{})), Says(Code::kOk, ""));
}

TEST_F(SocketTest, SilentConnections) {
  std::deque<Client> clients;
  for (int i = 0; i < 300; ++i) clients.emplace_back(address_);
  for (Client& client : clients) EXPECT_THAT(client.Read(), Says(Code::kTimeout, "no hello"));
}

TEST_F(SocketTest, EveryRequestGetsOneReplyWithItsTagHoweverItArrives) {
  Client client(address_);
  const std::string requests = EncodeFrame(hello_, 1) + RawFrame(999, "?", 2, 1) +
                               RawFrame(6, "x", 3, 1) + EncodeFrame(local::Fence{}, 4) +
                               EncodeFrame(local::Finalize{}, 5);
  for (const char byte : requests) client.Write({&byte, 1});
  uint64_t tag = 0;
  for (const Code code :
       {Code::kOk, Code::kUnsupported, Code::kInvalid, Code::kInvalid, Code::kOk}) {
    const std::optional<Told> told = client.Read();
    ASSERT_THAT(told, Says(code, ""));
    EXPECT_EQ(told->tag, ++tag);
  }
}

TEST_F(SocketTest, AClientThatNeverReadsIsThrottledAndStarvesNobody) {
  Client greedy(address_);
  ASSERT_THAT(greedy.Ask(EncodeFrame(hello_)), Says(Code::kOk, ""));
  const std::string get =
      EncodeFrame(local::Get{hello_.nspace, kWholeJob, std::string(kTopologyKey), {}, false, true});
  size_t sent = 0;
  pollfd writable{.fd = greedy.fd(), .events = POLLOUT};
  for (; poll(&writable, 1, 500) == 1; ++sent) {
    ASSERT_LT(sent, 100'000);
    greedy.Write(get);
  }
  hello_.rank = 1;
  Client other(address_);
  EXPECT_THAT(other.Ask(EncodeFrame(hello_)), Says(Code::kOk, ""));
  EXPECT_THAT(other.Ask(EncodeFrame(local::Finalize{})), Says(Code::kOk, ""));
  for (; sent > 0; --sent) ASSERT_THAT(greedy.Read(), Says(Code::kOk, "<topology"));
  EXPECT_THAT(greedy.Ask(EncodeFrame(local::Finalize{})), Says(Code::kOk, ""));
}

}  // namespace
}  // namespace muster::test
