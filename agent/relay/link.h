// One stream between two agents. It cuts envelopes into pieces that gRPC will carry, and joins
// them.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "agent/relay/messenger.h"
#include "common/executor.h"
#include "common/rpc/stream.h"

namespace muster::agent {

class Link {
 public:
  // Half of what protobuf can parse, which leaves room for the envelope around a message.
  static constexpr size_t kMaxEnvelopeBytes = 1 << 30;

  // The link may be destroyed from within `on_closed` only.
  struct Handlers {
    // The other end has said who it is. A failure closes the link.
    std::function<absl::Status(Link&, const std::string& node)> on_hello;
    std::function<void(wire::Envelope&)> on_envelope;
    std::function<void(Link&, const absl::Status&)> on_closed;
  };

  // `channel` is null for a link that the other side opened.
  Link(Executor& executor, const std::string& own_node, std::unique_ptr<rpc::Channel> channel,
       std::shared_ptr<rpc::Stream> stream, Handlers handlers);

  // The other end's name; empty until it has been heard and accepted.
  const std::string& node() const { return node_; }
  const rpc::Identity& caller() const { return stream_->caller(); }

  void Send(std::string envelope, Messenger::Sent sent);

 private:
  struct Outgoing {
    std::string bytes;
    Messenger::Sent sent;
    size_t offset = 0;
  };

  void OnFrame(wire::LinkFrame& frame);
  void OnClosed(const absl::Status& status);
  void Pump();
  void Confirm();

  Executor& executor_;
  std::unique_ptr<rpc::Channel> channel_;
  rpc::ScopedStream stream_;
  Handlers handlers_;
  std::string node_;
  Subscription hello_deadline_;

  std::deque<Outgoing> outgoing_;
  size_t outgoing_bytes_ = 0;
  std::vector<Messenger::Sent> unconfirmed_;  // Of envelopes that are wholly in the stream.
  std::string incoming_;
};

}  // namespace muster::agent
