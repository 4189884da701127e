#include "agent/keeper/input_pipe.h"

#include <cerrno>

namespace muster::keeper {

void InputPipe::Watch(Poller& poller) {
  if (pipe_ && report_owed_) poller.OnWritable(pipe_.get(), [this] { Write(); });
}

void InputPipe::Accept(const StdinData& data) {
  report_owed_ = true;
  const uint64_t reached = written_ + unwritten_.size();
  if (closed_ || data.offset > reached) return Report();
  if (reached - data.offset < data.bytes.size()) {
    unwritten_.append(data.bytes.substr(reached - data.offset));
  }
  ends_ = ends_ || data.last;
  Write();
}

void InputPipe::Write() {
  if (!pipe_) return;
  const ssize_t count = write(pipe_.get(), unwritten_.data(), unwritten_.size());
  if (count < 0) {
    if (errno != EAGAIN) Close();
    return;
  }
  written_ += count;
  unwritten_.erase(0, count);
  if (!unwritten_.empty()) return;
  if (ends_) return Close();
  Report();
}

void InputPipe::Close() {
  pipe_.Reset();
  unwritten_.clear();
  closed_ = true;
  Report();
}

void InputPipe::Report() {
  if (std::exchange(report_owed_, false)) link_.Send(EncodeFrame(StdinTaken{written_, closed_}));
}

}  // namespace muster::keeper
