#include "agent/keeper/input_pipes.h"

#include <fcntl.h>
#include <termios.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "common/base/posix.h"

namespace muster::keeper {

void InputPipes::Add(Fd pipe) {
  if (isatty(pipe.get()) == 0) ids_.insert(IdOfFile(PathOfFd(pipe.get())));
  pipes_.push_back({std::move(pipe)});
}

void InputPipes::Start() {
  started_ = true;
  if (report_owed_) Write();
}

void InputPipes::Watch(Poller& poller) {
  if (!started_) return;
  for (const Pipe& pipe : pipes_) {
    if (pipe.written < block_.size() || first_read_ == FirstRead::kAwaited)
      poller.OnWritable(pipe.fd.get(), [this] { Write(); });
  }
}

void InputPipes::Accept(const StdinData& data) {
  report_owed_ = true;
  const uint64_t reached = offset_ + block_.size();
  if (closed_ || data.offset > reached) return Report();
  if (data.until_read && reached == 0 && !data.bytes.empty() && data.bytes.size() <= PIPE_BUF)
    first_read_ = FirstRead::kWanted;
  if (data.rows > 0) size_ = {.ws_row = data.rows, .ws_col = data.columns};
  if (reached - data.offset < data.bytes.size())
    block_.append(data.bytes.substr(reached - data.offset));
  ends_ = ends_ || data.last;
  if (started_) Write();
}

bool InputPipes::AwaitsReader() {
  if (first_read_ == FirstRead::kUnwatched || pipes_.size() != 1) return false;
  Pipe& pipe = pipes_.front();
  if (std::exchange(first_read_, FirstRead::kAwaited) == FirstRead::kWanted) {
    usual_pipe_bytes_ = fcntl(pipe.fd.get(), F_GETPIPE_SZ);
    fcntl(pipe.fd.get(), F_SETPIPE_SZ, PIPE_BUF);
    pipe.written = std::max<ssize_t>(write(pipe.fd.get(), block_.data(), block_.size()), 0);
  }
  pollfd state{.fd = pipe.fd.get(), .events = POLLOUT};
  if (poll(&state, 1, 0) == 0) return true;
  if ((state.revents & POLLERR) != 0) {
    Close();
    return true;
  }
  fcntl(pipe.fd.get(), F_SETPIPE_SZ, usual_pipe_bytes_);
  first_read_ = FirstRead::kUnwatched;
  return false;
}

void InputPipes::Write() {
  if (AwaitsReader()) return;
  for (Pipe& pipe : pipes_) {
    if (size_.ws_row > 0) ioctl(pipe.fd.get(), TIOCSWINSZ, &size_);
    const ssize_t count =
        write(pipe.fd.get(), block_.data() + pipe.written, block_.size() - pipe.written);
    pipe.written += std::max<ssize_t>(count, 0);
    if (count < 0 && errno != EAGAIN) pipe.fd.Reset();
  }
  std::erase_if(pipes_, [](const Pipe& pipe) { return !pipe.fd; });
  if (pipes_.empty()) return Close();
  if (std::ranges::any_of(pipes_, [&](const Pipe& pipe) { return pipe.written < block_.size(); }))
    return;
  offset_ += std::exchange(block_, {}).size();
  for (Pipe& pipe : pipes_) pipe.written = 0;
  return ends_ ? Close() : Report();
}

void InputPipes::Close() {
  for (const Pipe& pipe : pipes_) {
    int unread = 0;
    if (first_read_ == FirstRead::kAwaited && ioctl(pipe.fd.get(), FIONREAD, &unread) == 0)
      offset_ = pipe.written - unread;
    // A terminal stays open for the output. The first of these may only end a line.
    if (termios settings{}; ends_ && tcgetattr(pipe.fd.get(), &settings) == 0)
      std::ignore =
          write(pipe.fd.get(), std::string(2, static_cast<char>(settings.c_cc[VEOF])).data(), 2);
  }
  first_read_ = FirstRead::kUnwatched;
  pipes_.clear();
  block_.clear();
  closed_ = true;
  Report();
}

void InputPipes::Report() {
  if (std::exchange(report_owed_, false)) link_.Send(EncodeFrame(StdinTaken{offset_, closed_}));
}

}  // namespace muster::keeper
