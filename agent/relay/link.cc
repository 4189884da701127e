#include "agent/relay/link.h"

#include <utility>

#include "common/rpc/typed.h"
#include "common/text.h"

namespace muster::agent {
namespace {

constexpr size_t kPieceBytes = 1 << 20;
// Enough pieces in the stream to keep the network busy.
constexpr size_t kStreamBytes = 4 * kPieceBytes;
constexpr size_t kMaxOutgoingBytes = 2 * Link::kMaxEnvelopeBytes;

constexpr absl::Duration kLinkHelloTimeout = absl::Seconds(10);

}  // namespace

// A LinkRequest stands for both directions: a LinkResponse is the same on the wire.
Link::Link(Executor& executor, const std::string& own_node, std::unique_ptr<rpc::Channel> channel,
           std::shared_ptr<rpc::Stream> stream, Handlers handlers)
    : executor_(executor),
      channel_(std::move(channel)),
      stream_(std::move(stream)),
      handlers_(std::move(handlers)) {
  stream_->Start({
      .on_message = rpc::Parsing<wire::LinkRequest>(
          *stream_, [this](wire::LinkRequest& message) { OnFrame(*message.mutable_frame()); }),
      .on_closed = [this](const absl::Status& status) { OnClosed(status); },
      .on_drained =
          [this] {
            Confirm();
            Pump();
          },
  });
  wire::LinkRequest message;
  message.mutable_frame()->mutable_hello()->set_protocol_version(kDaemonProtocolVersion);
  message.mutable_frame()->mutable_hello()->set_node(own_node);
  stream_->Send(message.SerializeAsString());
  hello_deadline_ = executor.After(kLinkHelloTimeout, [this] {
    stream_->Abort(absl::DeadlineExceededError("the agent there does not answer"));
  });
}

void Link::Send(std::string envelope, Messenger::Sent sent) {
  if (outgoing_bytes_ + envelope.size() > kMaxOutgoingBytes) {
    if (!sent) return;
    return executor_.Post([sent = std::move(sent)] {
      sent(absl::ResourceExhaustedError("the link's queue is full"));
    });
  }
  outgoing_bytes_ += envelope.size();
  outgoing_.push_back({std::move(envelope), std::move(sent)});
  Pump();
}

void Link::Pump() {
  while (!outgoing_.empty() && stream_->queued_bytes() < kStreamBytes) {
    Outgoing& next = outgoing_.front();
    wire::LinkRequest message;
    wire::LinkFrame& frame = *message.mutable_frame();
    frame.set_piece(next.bytes.substr(next.offset, kPieceBytes));
    next.offset += frame.piece().size();
    frame.set_more_pieces(next.offset < next.bytes.size());
    stream_->Send(message.SerializeAsString());
    if (frame.more_pieces()) continue;
    if (next.sent) unconfirmed_.push_back(std::move(next.sent));
    outgoing_bytes_ -= next.bytes.size();
    outgoing_.pop_front();
  }
}

// Until the other end has answered, a write may have gone no further than this process.
void Link::Confirm() {
  if (node_.empty() || stream_->queued_bytes() > 0) return;
  for (const Messenger::Sent& sent : std::exchange(unconfirmed_, {})) sent(absl::OkStatus());
}

void Link::OnFrame(wire::LinkFrame& frame) {
  if (node_.empty()) {
    const absl::Status status =
        frame.hello().protocol_version() < kDaemonProtocolVersion
            ? absl::FailedPreconditionError("the link must open with a hello of a known version")
            : handlers_.on_hello(*this, frame.hello().node());
    if (!status.ok()) return stream_->Abort(status);
    node_ = frame.hello().node();
    hello_deadline_.reset();
    return Confirm();
  }
  if (incoming_.size() + frame.piece().size() > kMaxEnvelopeBytes) {
    return stream_->Abort(absl::ResourceExhaustedError("an envelope is too large"));
  }
  incoming_ += frame.piece();
  if (frame.more_pieces()) return;
  wire::Envelope envelope;
  if (!envelope.ParseFromString(std::exchange(incoming_, {})) || envelope.path().empty()) {
    return stream_->Abort(absl::InvalidArgumentError("an envelope is malformed"));
  }
  handlers_.on_envelope(envelope);
}

void Link::OnClosed(const absl::Status& status) {
  const absl::Status failure = status.ok() ? absl::UnavailableError("the link was closed") : status;
  std::vector<Messenger::Sent> failed = std::move(unconfirmed_);
  for (Outgoing& outgoing : outgoing_) {
    if (outgoing.sent) failed.push_back(std::move(outgoing.sent));
  }
  const auto on_closed = std::move(handlers_.on_closed);
  on_closed(*this, failure);
  for (const Messenger::Sent& sent : failed) sent(failure);
}

}  // namespace muster::agent
