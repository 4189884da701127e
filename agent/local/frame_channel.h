// A FrameSocket on the event loop.
#pragma once

#include <absl/status/status.h>

#include <memory>
#include <string>

#include "agent/local/frame_pipe.h"
#include "common/base/frame_socket.h"
#include "common/event_loop.h"

namespace muster::agent {

// It reads once each time the loop comes round, so one busy peer cannot starve another. A peer
// that does not read what it is sent is not listened to, and in the end is dropped.
class FrameChannel final : public FramePipe {
 public:
  FrameChannel(EventLoop& loop, Fd socket, FrameSocket::Options options, Handlers handlers);

  int fd() const { return socket_.fd(); }
  void set_max_body_bytes(uint32_t bytes) { socket_.set_max_body_bytes(bytes); }
  void set_handlers(Handlers handlers) override {
    handlers_ = std::make_shared<Handlers>(std::move(handlers));
  }

  using FramePipe::Send;
  void Send(std::string frame, Fd fd) override;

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
  Lifetime lifetime_{loop_};
};

}  // namespace muster::agent
