// The keeper's whole event loop: say what to wait for, wait, and say it again. Nothing stays
// registered between rounds, so no handler can outlive what it refers to.
#pragma once

#include <poll.h>
#include <sys/epoll.h>

#include <chrono>
#include <functional>
#include <initializer_list>
#include <optional>
#include <vector>

#include "common/base/fd.h"
#include "common/base/frame_socket.h"

namespace muster::keeper {

using Clock = std::chrono::steady_clock;
using Deadline = std::optional<Clock::time_point>;

inline bool HasPassed(const Deadline& deadline) { return deadline && *deadline <= Clock::now(); }

class Poller {
 public:
  // Handlers run in the order given. An earlier one may have closed the descriptor since.
  void OnReadable(int fd, std::function<void()> handler);
  void OnWritable(int fd, std::function<void()> handler);

  // Flushes `socket` and passes on its frames; resets it when its peer has gone.
  void OnFrames(std::optional<FrameSocket>& socket, std::function<void(Frame&)> handler);

  void WakeAt(const Deadline& deadline);

  void Wait();

 private:
  std::vector<pollfd> fds_;
  std::vector<std::function<void()>> handlers_;
  Deadline deadline_;
};

// For the descriptors of which each rank has one: they stay registered, and cost nothing while they
// are quiet. Its own descriptor is readable while any of them is ready.
class ReadySet {
 public:
  ReadySet();

  int fd() const { return epoll_.get(); }
  // From the EPOLLIN or EPOLLOUT that it was last given, to `events`. It must be given 0 before it
  // is closed.
  bool Change(int fd, uint32_t key, uint32_t before, uint32_t events);
  // Those that are ready take turns.
  std::optional<uint32_t> Next();

 private:
  Fd epoll_;
};

// Blocks some signals and receives them through a descriptor.
class SignalQueue {
 public:
  SignalQueue(std::initializer_list<int> signals);

  int fd() const { return fd_.get(); }
  std::optional<int> Next();

 private:
  Fd fd_;
};

}  // namespace muster::keeper
