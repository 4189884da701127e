#include "agent/keeper/output_pipes.h"

#include <sys/ioctl.h>

#include <algorithm>
#include <cerrno>

#include "agent/keeper/protocol.h"

namespace muster::keeper {
namespace {

// What a pipe holds by default.
constexpr size_t kReadBytes = 64 << 10;
// Enough to keep the way to the reader busy while acknowledgements come back.
constexpr size_t kWindowBytes = 1 << 20;

}  // namespace

void OutputPipes::Add(Rank rank, Fd output, Fd errors) {
  if (open_pipes_ < pipes_.size() / 2)
    std::erase_if(pipes_, [](const Pipe& pipe) { return !pipe.fd; });
  pipes_.push_back({.fd = std::move(output), .rank = rank, .is_stderr = false});
  pipes_.push_back({.fd = std::move(errors), .rank = rank, .is_stderr = true});
  open_pipes_ += 2;
}

bool OutputPipes::HasRoom() const { return kept_bytes_ < kWindowBytes; }

void OutputPipes::Watch(Poller& poller) {
  if (!HasRoom()) return;
  for (size_t step = 0; step < pipes_.size(); ++step) {
    const size_t index = (next_turn_ + step) % pipes_.size();
    if (pipes_[index].fd) poller.OnReadable(pipes_[index].fd.get(), [this, index] { Read(index); });
  }
}

void OutputPipes::Read(size_t index) {
  Pipe& pipe = pipes_[index];
  if (!pipe.fd || !HasRoom()) return;
  buffer_.resize(kReadBytes);
  const ssize_t count = read(pipe.fd.get(), buffer_.data(), std::min(kReadBytes, pipe.bytes_left));
  if (count < 0 && errno == EAGAIN) return;
  if (count <= 0) return Close(pipe);

  kept_.push_back(EncodeFrame(Output{.sequence = first_kept_ + kept_.size(),
                                     .rank = pipe.rank,
                                     .is_stderr = pipe.is_stderr,
                                     .bytes = std::string_view(buffer_.data(), count)}));
  kept_bytes_ += kept_.back().size();
  link_.Send(kept_.back());
  if (!HasRoom()) next_turn_ = index + 1;
  pipe.bytes_left -= count;
  if (pipe.bytes_left == 0) Close(pipe);
}

void OutputPipes::Close(Pipe& pipe) {
  pipe.fd.Reset();
  --open_pipes_;
}

void OutputPipes::Acknowledge(uint64_t sequence) {
  for (; first_kept_ < sequence && !kept_.empty(); ++first_kept_) {
    kept_bytes_ -= kept_.front().size();
    kept_.pop_front();
  }
}

void OutputPipes::Resend() {
  for (const std::string& frame : kept_) link_.Send(frame);
}

bool OutputPipes::HasWriters() const {
  return std::any_of(pipes_.begin(), pipes_.end(), [](const Pipe& pipe) {
    pollfd state{.fd = pipe.fd.get()};
    return pipe.fd && poll(&state, 1, 0) == 0;  // A pipe without writers reports a hang-up.
  });
}

void OutputPipes::StopWaitingForWriters() {
  for (Pipe& pipe : pipes_) {
    if (!pipe.fd) continue;
    int held = 0;
    ioctl(pipe.fd.get(), FIONREAD, &held);
    pipe.bytes_left = held;
    if (held == 0) Close(pipe);
  }
}

}  // namespace muster::keeper
