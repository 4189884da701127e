// Frames to and from a rank or a shepherd: over a socket in the product, and in memory in the
// simulator.
#pragma once

#include <absl/status/status.h>

#include <functional>
#include <string>

#include "common/base/frame_socket.h"

namespace muster::agent {

class FramePipe {
 public:
  // The pipe may be destroyed from within either.
  struct Handlers {
    std::function<void(Frame&)> on_frame;
    // OK if the peer closed the connection. Otherwise it has broken a limit, and can still be told.
    std::function<void(const absl::Status&)> on_closed;
  };

  virtual ~FramePipe() = default;

  virtual void set_handlers(Handlers handlers) = 0;

  // Never runs a handler.
  virtual void Send(std::string frame, Fd fd) = 0;
  void Send(std::string frame) { Send(std::move(frame), Fd()); }
};

}  // namespace muster::agent
