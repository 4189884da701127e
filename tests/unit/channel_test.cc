// What the two channels without gRPC must do alike.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/base/unix_socket.h"
#include "common/rpc/local_channel.h"
#include "common/rpc/socket_channel.h"
#include "tests/support/temporary_directory.h"

namespace muster::rpc {
namespace {

constexpr std::string_view kEchoPath = "/test.Echo/Echo";

class ChannelTest : public ::testing::TestWithParam<std::string> {
 protected:
  // Returns when the call has ended.
  absl::Status Call(const std::string& request) {
    absl::Status outcome = absl::DeadlineExceededError("the call hangs");
    call_ = ScopedStream(channel_->Open(kEchoPath));
    call_->Start({.on_message = [this](std::string bytes) { heard_.push_back(std::move(bytes)); },
                  .on_closed =
                      [&](const absl::Status& status) {
                        outcome = status;
                        loop_.Stop();
                      }});
    call_->SendLast(request);
    const Subscription deadline = loop_.After(absl::Seconds(60), [this] { loop_.Stop(); });
    loop_.Run();
    return outcome;
  }

  void OnRequest(const std::function<void(const std::shared_ptr<Stream>&, std::string)>& serve) {
    router_.Add(kEchoPath, Role::kUser, [serve](const std::shared_ptr<Stream>& stream) {
      stream->Start({.on_message = std::bind_front(serve, stream)});
    });
  }

  std::unique_ptr<Channel> Connect() {
    if (GetParam() == "Socket") return std::make_unique<SocketChannel>(loop_, socket_);
    return std::make_unique<LocalChannel>(loop_, router_, Identity::Owner());
  }

  const test::TemporaryDirectory directory_;
  const std::string socket_ = directory_.path() + "/socket";
  EventLoop loop_;
  Router router_;
  SocketServer server_{loop_, ListenUnix(socket_, 0600), router_};
  std::unique_ptr<Channel> channel_ = Connect();
  ScopedStream call_;
  std::vector<std::string> heard_;
};

TEST_P(ChannelTest, TheLargestMessageArrivesBeforeTheStatus) {
  OnRequest([](const auto& stream, std::string request) {
    stream->Send(std::move(request));
    stream->Close(absl::NotFoundError("no more"));
  });
  const std::string largest(kMaxMessageBytes, 'x');
  EXPECT_EQ(Call(largest), absl::NotFoundError("no more"));
  EXPECT_TRUE(heard_ == std::vector{largest});
  EXPECT_TRUE(absl::IsResourceExhausted(Call(largest + "x")));
}

// As the end of a job's output is.
TEST_P(ChannelTest, WhatIsSentOnceTheQueueHasDrainedArrivesBeforeTheStatus) {
  OnRequest([](const auto& stream, const std::string& /*request*/) {
    stream->Start({.on_drained = [stream] {
      stream->Send("last");
      stream->Close();
    }});
    stream->Send("first");
  });
  EXPECT_EQ(Call(""), absl::OkStatus());
  EXPECT_THAT(heard_, ::testing::ElementsAre("first", "last"));
}

TEST_P(ChannelTest, AServerHearsThatItsCallerHasGone) {
  absl::Status ending;
  OnRequest([&](const auto& stream, const std::string& /*request*/) {
    stream->Start({.on_closed = [&](const absl::Status& status) {
      ending = status;
      loop_.Stop();
    }});
    call_ = {};
  });
  Call("").IgnoreError();
  EXPECT_TRUE(absl::IsCancelled(ending)) << ending;
}

TEST_P(ChannelTest, AnUnknownMethodIsRefused) { EXPECT_TRUE(absl::IsUnimplemented(Call(""))); }

INSTANTIATE_TEST_SUITE_P(Kinds, ChannelTest, ::testing::Values("Local", "Socket"),
                         [](const auto& kind) { return kind.param; });

}  // namespace
}  // namespace muster::rpc
