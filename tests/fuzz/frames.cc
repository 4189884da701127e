// A stream of frames through a real socket. However it is cut into writes, the same frames come
// out. The first byte of the input is the size of a write, less one.

#include <sys/socket.h>

#include <array>

#include "common/base/frame_socket.h"
#include "common/check.h"
#include "tests/fuzz/targets.h"

namespace muster::fuzz {
namespace {

// Above the socket's first buffer, so that it has to grow.
constexpr uint32_t kFrameLimitBytes = 6000;

// Takes the frames that have come, each of which must be the next in `unread`.
void TakeFrames(FrameSocket& socket, std::string_view& unread) {
  while (const std::optional<Frame> frame = socket.Next()) {
    FrameHeader header{};
    MUSTER_CHECK(unread.copy(reinterpret_cast<char*>(&header), sizeof header) == sizeof header);
    MUSTER_CHECK(frame->type == header.type && frame->tag == header.tag && !frame->fd);
    MUSTER_CHECK(frame->body.size() == header.body_bytes && header.body_bytes <= kFrameLimitBytes);
    MUSTER_CHECK(frame->body == unread.substr(sizeof header, header.body_bytes));
    unread.remove_prefix(sizeof header + header.body_bytes);
  }
}

}  // namespace

void Frames(std::string_view input) {
  if (input.empty()) return;
  const size_t write_bytes = static_cast<uint8_t>(input.front()) + 1;
  input.remove_prefix(1);

  std::array<int, 2> ends{};
  MUSTER_CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  Fd peer(ends[0]);
  FrameSocket socket(Fd{ends[1]}, {.max_body_bytes = kFrameLimitBytes, .accept_descriptors = true});
  std::string_view unread = input;
  for (size_t at = 0; at < input.size(); at += write_bytes) {
    const std::string_view piece = input.substr(at, write_bytes);
    MUSTER_CHECK(write(peer.get(), piece.data(), piece.size()) == std::ssize(piece));
    MUSTER_CHECK(socket.Fill());
    TakeFrames(socket, unread);
  }
  peer.Reset();
  while (socket.Fill()) TakeFrames(socket, unread);

  // What is left is no whole frame, or one that is reported as too large.
  FrameHeader next{};
  const bool has_header = unread.copy(reinterpret_cast<char*>(&next), sizeof next) == sizeof next;
  const bool oversized = has_header && next.body_bytes > kFrameLimitBytes;
  MUSTER_CHECK(socket.Oversized().has_value() == oversized);
  MUSTER_CHECK(oversized || unread.size() < sizeof next + next.body_bytes);
}

}  // namespace muster::fuzz
