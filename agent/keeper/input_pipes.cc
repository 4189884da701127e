#include "agent/keeper/input_pipes.h"

#include <algorithm>
#include <cerrno>

#include "common/base/posix.h"

namespace muster::keeper {

void InputPipes::Add(Fd pipe) {
  ids_.insert(IdOfFile(PathOfFd(pipe.get())));
  pipes_.push_back({std::move(pipe)});
}

void InputPipes::Start() {
  started_ = true;
  if (report_owed_) Write();
}

void InputPipes::Watch(Poller& poller) {
  if (!started_) return;
  for (const Pipe& pipe : pipes_) {
    if (pipe.written < block_.size()) poller.OnWritable(pipe.fd.get(), [this] { Write(); });
  }
}

void InputPipes::Accept(const StdinData& data) {
  report_owed_ = true;
  const uint64_t reached = offset_ + block_.size();
  if (closed_ || data.offset > reached) return Report();
  if (reached - data.offset < data.bytes.size())
    block_.append(data.bytes.substr(reached - data.offset));
  ends_ = ends_ || data.last;
  if (started_) Write();
}

void InputPipes::Write() {
  for (Pipe& pipe : pipes_) {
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
  pipes_.clear();
  block_.clear();
  closed_ = true;
  Report();
}

void InputPipes::Report() {
  if (std::exchange(report_owed_, false)) link_.Send(EncodeFrame(StdinTaken{offset_, closed_}));
}

}  // namespace muster::keeper
