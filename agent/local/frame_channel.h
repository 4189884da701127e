// A FrameSocket on the event loop.
#pragma once

#include <absl/status/status.h>

#include <functional>
#include <memory>
#include <string>

#include "common/base/frame_socket.h"
#include "common/event_loop.h"

namespace muster::agent {

// It reads once each time the loop comes round, so one busy peer cannot starve another. A peer
// that does not read what it is sent is not listened to, and in the end is dropped.
class FrameChannel {
 public:
  // The channel may be destroyed from within either.
  struct Handlers {
    std::function<void(Frame&)> on_frame;
    // OK if the peer closed the connection. Otherwise it has broken a limit, and can still be told.
    std::function<void(const absl::Status&)> on_closed;
  };

  FrameChannel(EventLoop& loop, Fd socket, FrameSocket::Options options, Handlers handlers);

  int fd() const { return socket_.fd(); }
  void set_max_body_bytes(uint32_t bytes) { socket_.set_max_body_bytes(bytes); }
  void set_handlers(Handlers handlers) {
    handlers_ = std::make_shared<Handlers>(std::move(handlers));
  }

  // Never runs a handler.
  void Send(std::string frame, Fd fd = {});

 private:
  void Listen();
  void OnReadable();
  void OnWritable();
  // Returns false if the channel has been closed or destroyed.
  bool DeliverFrames();
  void Close(const absl::Status& status);

  EventLoop& loop_;
  FrameSocket socket_;
  std::shared_ptr<Handlers> handlers_;
  Subscription readable_;
  Subscription writable_;
  Subscription overflow_;
  std::shared_ptr<void> alive_ = std::make_shared<char>();
};

}  // namespace muster::agent
