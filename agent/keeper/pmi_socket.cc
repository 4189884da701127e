#include "agent/keeper/pmi_socket.h"

#include <array>
#include <cerrno>

namespace muster::keeper {
namespace {

// Above the longest request that the agent accepts, so that it gets to see one that is too long.
constexpr size_t kMaxUnansweredBytes = 256 << 10;

}  // namespace

void PmiSocket::Open(Fd socket) {
  Close();
  socket_ = std::move(socket);
  answered_ += std::exchange(unanswered_, {}).size();
  unwritten_.clear();
  memo_.clear();
  Rewatch();
}

void PmiSocket::Close() {
  ready_.Change(socket_.get(), rank_, std::exchange(watched_, 0), 0);
  socket_.Reset();
}

// A rank that does not read its answers is not listened to.
void PmiSocket::Rewatch() {
  if (!socket_) return;
  const uint32_t reading = unanswered_.size() < kMaxUnansweredBytes ? uint32_t{EPOLLIN} : 0;
  const uint32_t events = unwritten_.empty() ? reading : uint32_t{EPOLLOUT};
  if (!ready_.Change(socket_.get(), rank_, std::exchange(watched_, events), events)) Close();
}

void PmiSocket::OnReady() {
  unwritten_.empty() ? void(Read()) : Write();
  Rewatch();
}

bool PmiSocket::Read() {
  if (!socket_) return false;
  std::array<char, 4096> buffer{};
  const ssize_t count = read(socket_.get(), buffer.data(), buffer.size());
  if (count <= 0) {
    if (count == 0 || errno != EAGAIN) Close();
    return false;
  }
  const std::string_view bytes(buffer.data(), count);
  link_.Send(EncodeFrame(PmiData{rank_, answered_ + unanswered_.size(), bytes}));
  unanswered_.append(bytes);
  return true;
}

void PmiSocket::Answer(const PmiReply& reply) {
  if (reply.answered < answered_) return;
  unanswered_.erase(0, reply.answered - answered_);
  answered_ = reply.answered;
  memo_ = reply.memo;
  if (!socket_) return;
  unwritten_.append(reply.bytes);
  Write();
  Rewatch();
}

void PmiSocket::Write() {
  if (!socket_ || unwritten_.empty()) return;
  const ssize_t count = write(socket_.get(), unwritten_.data(), unwritten_.size());
  if (count >= 0) {
    unwritten_.erase(0, count);
  } else if (errno != EAGAIN) {
    unwritten_.clear();
  }
}

void PmiSocket::Resend() {
  if (unanswered_.empty() && memo_.empty()) return;
  link_.Send(EncodeFrame(PmiData{rank_, answered_, unanswered_, memo_}));
}

void PmiSocket::Drain() {
  while (unanswered_.size() < kMaxUnansweredBytes && Read()) {
  }
  Close();
}

}  // namespace muster::keeper
