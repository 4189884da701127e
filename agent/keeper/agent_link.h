// A shepherd's link to whichever agent is there. What is sent while there is none is dropped: each
// sender keeps what matters and sends it again to the next agent.
#pragma once

#include <optional>
#include <string>

#include "common/base/frame_socket.h"

namespace muster::keeper {

struct AgentLink {
  void Send(std::string frame, Fd fd = {}) {
    if (socket) socket->Send(std::move(frame), std::move(fd));
  }
  void SendCopy(std::string_view frame) {
    if (socket) socket->SendCopy(frame);
  }

  std::optional<FrameSocket> socket;
};

}  // namespace muster::keeper
