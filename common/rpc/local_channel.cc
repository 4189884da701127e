#include "common/rpc/local_channel.h"

#include <deque>
#include <optional>
#include <utility>

namespace muster::rpc {

class LocalChannel::End final : public Stream, public std::enable_shared_from_this<End> {
 public:
  End(LocalChannel& channel, bool is_client)
      : executor_(channel.executor_), open_ends_(channel.open_ends_), is_client_(is_client) {
    caller_ = channel.caller_;
  }

  static void Join(const std::shared_ptr<End>& a, const std::shared_ptr<End>& b) {
    a->peer_ = b;
    b->peer_ = a;
  }

  void Send(std::string message) override {
    const std::shared_ptr<End> peer = peer_.lock();
    if (closed() || !peer || peer->closed() || peer->ending_) return;
    if (message.size() > kMaxMessageBytes || peer->inbox_bytes_ > kMaxQueuedBytes) {
      return Break(absl::ResourceExhaustedError("a message is too large, or its reader too slow"));
    }
    peer->inbox_bytes_ += message.size();
    peer->inbox_.push_back(std::move(message));
    peer->DeliverSoon();
  }

  size_t queued_bytes() const override {
    const std::shared_ptr<End> peer = peer_.lock();
    return peer ? peer->inbox_bytes_ : 0;
  }

  void SetPaused(bool paused) override {
    paused_ = paused;
    DeliverSoon();
  }

  // Ends both ends.
  void Break(const absl::Status& status) {
    EndWith(status);
    if (const std::shared_ptr<End> peer = peer_.lock()) peer->EndWith(status);
  }

 private:
  void OnStart() override { DeliverSoon(); }

  void OnClose(const absl::Status& status) override {
    if (const std::shared_ptr<End> peer = peer_.lock()) {
      peer->EndWith(is_client_ ? absl::CancelledError("the caller has gone") : status);
    }
    DeliverSoon();
  }

  void EndWith(const absl::Status& status) {
    if (!ending_) ending_ = status;
    DeliverSoon();
  }

  void DeliverSoon() {
    if (std::exchange(delivery_posted_, true)) return;
    // A loop that is destroyed drops the task, and handlers that hold this end must go with it.
    const Subscription if_dropped(nullptr, [self = shared_from_this(), turn = ++turns_](void*) {
      if (self->delivery_posted_ && self->turns_ == turn) self->Close();
    });
    executor_.Post([this, if_dropped] { Deliver(); });
  }

  void Deliver() {
    delivery_posted_ = false;
    const bool had_messages = !inbox_.empty();
    while (started() && !paused_ && !inbox_.empty()) {
      std::string message = std::move(inbox_.front());
      inbox_.pop_front();
      inbox_bytes_ -= message.size();
      DeliverMessage(std::move(message));
    }
    if (started() && inbox_.empty()) {
      const std::shared_ptr<End> peer = peer_.lock();
      if (had_messages && peer) peer->DeliverDrained();
      // The peer may have sent its last messages just now.
      if (ending_ && inbox_.empty()) DeliverClosed(*ending_);
    }
    const std::shared_ptr<OpenEnds> open_ends = open_ends_.lock();
    if (closed() && open_ends) open_ends->erase(shared_from_this());
  }

  Executor& executor_;
  std::weak_ptr<OpenEnds> open_ends_;
  bool is_client_;
  std::weak_ptr<End> peer_;

  std::deque<std::string> inbox_;
  size_t inbox_bytes_ = 0;
  std::optional<absl::Status> ending_;  // Follows the inbox.
  bool paused_ = false;
  bool delivery_posted_ = false;
  uint64_t turns_ = 0;
};

LocalChannel::LocalChannel(Executor& executor, const Router& router, Identity caller)
    : executor_(executor), router_(router), caller_(std::move(caller)) {}

LocalChannel::~LocalChannel() {
  for (const std::shared_ptr<End>& end : *open_ends_) {
    end->Break(absl::UnavailableError("the connection was closed"));
  }
}

std::shared_ptr<Stream> LocalChannel::Open(std::string_view path) {
  auto client = std::make_shared<End>(*this, /*is_client=*/true);
  auto server = std::make_shared<End>(*this, /*is_client=*/false);
  End::Join(client, server);
  open_ends_->insert({client, server});
  lifetime_.Post([this, path = std::string(path), server] { router_.Accept(path, server); });
  return client;
}

}  // namespace muster::rpc
