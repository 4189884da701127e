#include "agent/local/frame_channel.h"

#include "common/base/local_protocol.h"
#include "common/text.h"

namespace muster::agent {
namespace {

constexpr size_t kPauseBytes = 1 << 20;
// Answers to requests that were waiting still come while reading is paused.
constexpr size_t kMaxUnsentBytes = size_t{2} * local::kMaxBodyBytes;

}  // namespace

FrameChannel::FrameChannel(EventLoop& loop, Fd socket, FrameSocket::Options options,
                           Handlers handlers)
    : loop_(loop), socket_(std::move(socket), options) {
  set_handlers(std::move(handlers));
  Listen();
}

void FrameChannel::Listen() {
  readable_ = loop_.OnReadable(socket_.fd(), [this] { OnReadable(); });
}

void FrameChannel::Send(std::string frame, Fd fd) {
  if (overflow_) return;
  if (socket_.unsent_bytes() > kMaxUnsentBytes) {
    overflow_ = loop_.After(absl::ZeroDuration(), [this] {
      Close(absl::ResourceExhaustedError("the client does not read its replies"));
    });
    return;
  }
  socket_.Send(std::move(frame), std::move(fd));
  if (socket_.unsent_bytes() > 0 && !writable_) {
    writable_ = loop_.OnWritable(socket_.fd(), [this] { OnWritable(); });
  }
}

void FrameChannel::OnReadable() {
  const bool open = socket_.Fill();
  if (DeliverFrames() && !open && readable_) Close(absl::OkStatus());
}

void FrameChannel::OnWritable() {
  socket_.Flush();
  if (socket_.unsent_bytes() > 0) return;
  writable_.reset();
  if (readable_) return;
  Listen();
  DeliverFrames();
}

bool FrameChannel::DeliverFrames() {
  auto is_alive = lifetime_.Guard([] {});  // A handler may destroy the channel.
  while (socket_.unsent_bytes() < kPauseBytes) {
    std::optional<Frame> frame = socket_.Next();
    if (!frame) break;
    std::shared_ptr(handlers_)->on_frame(*frame);
    if (!is_alive()) return false;
  }
  if (socket_.unsent_bytes() >= kPauseBytes) {
    readable_.reset();
  } else if (const std::optional<FrameHeader> header = socket_.Oversized()) {
    Close(absl::ResourceExhaustedError(
        Cat("a frame of ", header->body_bytes, " bytes is above the limit")));
    return false;
  }
  return true;
}

void FrameChannel::Close(const absl::Status& status) {
  readable_.reset();
  writable_.reset();
  std::shared_ptr(handlers_)->on_closed(status);
}

}  // namespace muster::agent
