// Frames over a Unix stream socket, without ever blocking. A frame is a 16-byte header and a body,
// and may carry one descriptor. The owner decides when to read and write; this class only keeps
// what is left over in either direction.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/codec.h"
#include "common/base/fd.h"

namespace muster {

struct FrameHeader {
  uint32_t body_bytes;
  uint16_t type;
  uint16_t descriptors;  // 0 or 1.
  uint64_t tag;          // Chosen by the sender of a request and repeated by its reply.
};
static_assert(sizeof(FrameHeader) == 16);

struct Frame {
  uint16_t type = 0;
  uint64_t tag = 0;
  std::string_view body;  // Valid until the next call of FrameSocket::Fill.
  Fd fd;
};

// A whole frame, ready to send. A message is a Composite with an enumerator `kType`.
template <class Message>
std::string EncodeFrame(const Message& message, uint64_t tag = 0) {
  std::string frame(sizeof(FrameHeader), '\0');
  Encoder(frame).Put(message);
  const FrameHeader header{.body_bytes = static_cast<uint32_t>(frame.size() - sizeof(FrameHeader)),
                           .type = static_cast<uint16_t>(Message::kType),
                           .tag = tag};
  std::memcpy(frame.data(), &header, sizeof header);
  return frame;
}

// Calls `handle` with the frame's message if it is one of `Messages` and is well formed. Returns
// whether it did.
template <class... Messages>
bool Dispatch(const Frame& frame, auto&& handle) {
  const auto attempt = [&]<class Message>(std::type_identity<Message>) {
    if (frame.type != static_cast<uint16_t>(Message::kType)) return false;
    std::optional<Message> message = Decode<Message>(frame.body);
    if (message) handle(*message);
    return message.has_value();
  };
  return (attempt(std::type_identity<Messages>()) || ...);
}

// Not safe for threads.
class FrameSocket {
 public:
  struct Options {
    uint32_t max_body_bytes;
    bool accept_descriptors = false;  // If not, the kernel closes those that are sent.
  };

  FrameSocket(Fd socket, Options options) : socket_(std::move(socket)), options_(options) {}

  int fd() const { return socket_.get(); }
  void set_max_body_bytes(uint32_t bytes) { options_.max_body_bytes = bytes; }

  // Reads once. Returns false when the peer has gone; frames read before that remain.
  bool Fill();

  // The next complete frame, if there is one.
  std::optional<Frame> Next();

  // The header of the next frame if it names a body above the limit. Nothing can follow it.
  std::optional<FrameHeader> Oversized() const;

  // Queues a frame from EncodeFrame, and writes what the socket takes. A write to a peer that has
  // gone is dropped; Fill tells of that.
  void Send(std::string frame, Fd fd = {});

  // The same, for a caller that keeps the frame. Only what has to wait is copied.
  void SendCopy(std::string_view frame);

  // Writes what the socket takes.
  void Flush();

  size_t unsent_bytes() const { return unsent_bytes_; }

 private:
  struct Outgoing {
    std::string bytes;
    Fd fd;
    size_t sent = 0;
  };

  std::optional<FrameHeader> PeekHeader() const;
  void MakeRoom();

  Fd socket_;
  Options options_;

  // The unread input is input_[begin_, end_).
  std::string input_;
  size_t begin_ = 0;
  size_t end_ = 0;
  std::deque<Fd> received_fds_;

  std::deque<Outgoing> output_;
  size_t unsent_bytes_ = 0;
};

}  // namespace muster
