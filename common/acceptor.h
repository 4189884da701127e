// Takes connections from a listening socket. While the process is short of descriptors, they wait
// in the socket's backlog.
#pragma once

#include <functional>
#include <string>

#include "common/base/fd.h"
#include "common/event_loop.h"

namespace muster {

// Between tries to accept, when descriptors have run out.
inline constexpr absl::Duration kAcceptPause = absl::Milliseconds(100);

class Acceptor {
 public:
  struct Options {
    std::string callers;  // For the log.
    // Whether they leave some descriptors for the daemon's own files and links.
    bool leaves_reserve = true;
    // The socket is non-blocking.
    std::function<void(Fd)> on_connection;
  };

  // `listener` must be non-blocking.
  Acceptor(EventLoop& loop, Fd listener, Options options)
      : loop_(loop), listener_(std::move(listener)), options_(std::move(options)) {}

  void Start();

 private:
  void Accept();
  void Pause(int error);

  EventLoop& loop_;
  const Fd listener_;
  const Options options_;
  Subscription accepting_;
  absl::Time next_complaint_ = absl::InfinitePast();
};

}  // namespace muster
