#include "agent/keeper/poller.h"

#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>

namespace muster::keeper {

void Poller::OnReadable(int fd, std::function<void()> handler) {
  fds_.push_back({.fd = fd, .events = POLLIN});
  handlers_.push_back(std::move(handler));
}

void Poller::OnWritable(int fd, std::function<void()> handler) {
  fds_.push_back({.fd = fd, .events = POLLOUT});
  handlers_.push_back(std::move(handler));
}

void Poller::OnFrames(std::optional<FrameSocket>& socket, std::function<void(Frame&)> handler) {
  if (!socket) return;
  if (socket->unsent_bytes() > 0) {
    OnWritable(socket->fd(), [&socket] {
      if (socket) socket->Flush();
    });
  }
  OnReadable(socket->fd(), [&socket, handler = std::move(handler)] {
    if (!socket) return;
    const bool open = socket->Fill();
    while (std::optional<Frame> frame = socket->Next()) handler(*frame);
    if (!open || socket->Oversized()) socket.reset();
  });
}

void Poller::WakeAt(const Deadline& deadline) {
  if (deadline && (!deadline_ || *deadline < *deadline_)) deadline_ = deadline;
}

void Poller::Wait() {
  int timeout_ms = -1;
  if (deadline_) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(*deadline_ - Clock::now());
    timeout_ms = static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT32_MAX));
  }
  if (poll(fds_.data(), fds_.size(), timeout_ms) <= 0) return;
  for (size_t i = 0; i < fds_.size(); ++i) {
    if (fds_[i].revents != 0) handlers_[i]();
  }
}

ReadySet::ReadySet() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {}

bool ReadySet::Change(int fd, uint32_t key, uint32_t before, uint32_t events) {
  epoll_event wanted{.events = events, .data = {.u32 = key}};
  const int step = before == 0 ? EPOLL_CTL_ADD : events == 0 ? EPOLL_CTL_DEL : EPOLL_CTL_MOD;
  return before == events || epoll_ctl(epoll_.get(), step, fd, &wanted) == 0;
}

std::optional<uint32_t> ReadySet::Next() {
  epoll_event ready{};
  if (epoll_wait(epoll_.get(), &ready, 1, 0) != 1) return std::nullopt;
  return uint32_t{ready.data.u32};
}

SignalQueue::SignalQueue(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  sigprocmask(SIG_BLOCK, &set, nullptr);
  fd_.Reset(signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC));
}

std::optional<int> SignalQueue::Next() {
  signalfd_siginfo info{};
  if (read(fd(), &info, sizeof info) != sizeof info) return std::nullopt;
  return info.ssi_signo;
}

}  // namespace muster::keeper
