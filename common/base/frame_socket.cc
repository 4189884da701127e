#include "common/base/frame_socket.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace muster {
namespace {

// Most peers send only small frames, and a node may have a thousand of them.
constexpr size_t kFirstBufferBytes = 4 << 10;
// A buffer that grew past this for one large frame is given back.
constexpr size_t kKeptBufferBytes = 1 << 20;

// Room for the control message that carries one descriptor.
struct alignas(cmsghdr) DescriptorSpace {
  std::array<char, CMSG_SPACE(sizeof(int))> bytes{};
};

ssize_t SendSome(int socket, std::string_view bytes, const Fd& fd) {
  iovec data{.iov_base = const_cast<char*>(bytes.data()), .iov_len = bytes.size()};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  DescriptorSpace space;
  if (fd) {
    message.msg_control = &space;
    message.msg_controllen = sizeof space;
    cmsghdr* control = CMSG_FIRSTHDR(&message);
    control->cmsg_len = CMSG_LEN(sizeof(int));
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    const int raw = fd.get();
    std::memcpy(CMSG_DATA(control), &raw, sizeof raw);
  }
  return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

// Empty if the descriptor was lost on the way, as happens at this process's limit.
Fd TakeDescriptor(const msghdr& message) {
  const cmsghdr* control = CMSG_FIRSTHDR(&message);
  if (control == nullptr || control->cmsg_len < CMSG_LEN(sizeof(int))) return {};
  int raw = -1;
  std::memcpy(&raw, CMSG_DATA(control), sizeof raw);
  return Fd(raw);
}

}  // namespace

// The buffer doubles only when bytes have filled it, never because a header says so.
void FrameSocket::MakeRoom() {
  const bool was_filled = end_ == input_.size();
  if (begin_ > 0) std::memmove(input_.data(), input_.data() + begin_, end_ - begin_);
  end_ -= std::exchange(begin_, 0);
  if (end_ == 0 && input_.size() > kKeptBufferBytes) std::string().swap(input_);
  if (end_ == input_.size() || (was_filled && input_.size() < kKeptBufferBytes)) {
    input_.resize(std::max(kFirstBufferBytes, input_.size() * 2));
  }
}

bool FrameSocket::Fill() {
  MakeRoom();
  iovec data{.iov_base = input_.data() + end_, .iov_len = input_.size() - end_};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  DescriptorSpace space;
  if (options_.accept_descriptors) {
    message.msg_control = &space;
    message.msg_controllen = sizeof space;
  }
  const ssize_t count = recvmsg(fd(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (count < 0) return errno == EAGAIN || errno == EINTR;
  if (options_.accept_descriptors &&
      (message.msg_controllen > 0 || (message.msg_flags & MSG_CTRUNC) != 0)) {
    received_fds_.push_back(TakeDescriptor(message));
  }
  end_ += count;
  return count > 0;
}

std::optional<FrameHeader> FrameSocket::PeekHeader() const {
  if (end_ - begin_ < sizeof(FrameHeader)) return std::nullopt;
  FrameHeader header{};
  std::memcpy(&header, input_.data() + begin_, sizeof header);
  return header;
}

std::optional<FrameHeader> FrameSocket::Oversized() const {
  const std::optional<FrameHeader> header = PeekHeader();
  if (header && header->body_bytes > options_.max_body_bytes) return header;
  return std::nullopt;
}

std::optional<Frame> FrameSocket::Next() {
  const std::optional<FrameHeader> header = PeekHeader();
  if (!header || header->body_bytes > options_.max_body_bytes) return std::nullopt;
  const size_t body_at = begin_ + sizeof(FrameHeader);
  if (end_ - body_at < header->body_bytes) return std::nullopt;
  begin_ = body_at + header->body_bytes;

  Frame frame{.type = header->type,
              .tag = header->tag,
              .body = std::string_view(input_).substr(body_at, header->body_bytes)};
  if (header->descriptors != 0 && !received_fds_.empty()) {
    frame.fd = std::move(received_fds_.front());
    received_fds_.pop_front();
  }
  return frame;
}

void FrameSocket::Send(std::string frame, Fd fd) {
  const uint16_t descriptors = fd ? 1 : 0;
  std::memcpy(frame.data() + offsetof(FrameHeader, descriptors), &descriptors, sizeof descriptors);
  unsent_bytes_ += frame.size();
  output_.push_back({.bytes = std::move(frame), .fd = std::move(fd)});
  if (output_.size() == 1) Flush();
}

void FrameSocket::SendCopy(std::string_view frame) {
  if (output_.empty()) frame.remove_prefix(std::max<ssize_t>(SendSome(fd(), frame, Fd()), 0));
  if (frame.empty()) return;
  unsent_bytes_ += frame.size();
  output_.push_back({.bytes = std::string(frame)});
}

void FrameSocket::Flush() {
  while (!output_.empty()) {
    Outgoing& next = output_.front();
    const ssize_t count = SendSome(fd(), std::string_view(next.bytes).substr(next.sent), next.fd);
    if (count < 0) {
      // ETOOMANYREFS: too many descriptors are on their way, until a receiver takes some.
      if (errno == EAGAIN || errno == EINTR || errno == ETOOMANYREFS) return;
      output_.clear();
      unsent_bytes_ = 0;
      return;
    }
    next.fd.Reset();
    next.sent += count;
    unsent_bytes_ -= count;
    if (next.sent < next.bytes.size()) return;
    output_.pop_front();
  }
}

}  // namespace muster
