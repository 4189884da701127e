// Keeps the lines of different ranks apart. A rank that has written part of a line holds the
// stream, and the others wait for its newline.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>

#include "common/executor.h"
#include "muster/v1/jobs.pb.h"

namespace muster::cli {

class LineMerger {
 public:
  // Past either of these the others go ahead, in the middle of the holder's line.
  static constexpr absl::Duration kLongestHold = absl::Seconds(3);
  static constexpr size_t kMaxWaitingBytes = 16 << 20;

  // With `one_stream`, stdout and stderr end up in the same place.
  LineMerger(Executor& executor, bool one_stream,
             std::function<void(v1::StreamOutputResponse)> write)
      : executor_(executor), one_stream_(one_stream), write_(std::move(write)) {}

  using BeforeWaiting = std::function<void(v1::OutputChunk&)>;
  // It calls `before_waiting` with each chunk that has to wait for the end of another's line.
  void Add(v1::StreamOutputResponse& output, const BeforeWaiting& before_waiting = nullptr);
  // While nothing is being received, the holder's newline cannot come, and its time does not run.
  void SetPaused(bool paused);
  // No more will come.
  void Finish();

 private:
  using Source = std::pair<uint64_t, uint32_t>;
  struct Lane {
    std::optional<Source> holder;
    v1::OutputChunk line_end;  // What ends the holder's line if it has a tag.
    std::deque<v1::OutputChunk> waiting;
    size_t waiting_bytes = 0;
    std::map<Source, std::string> interrupted;  // The tags with which their lines go on.
    Subscription limit;
  };

  void Pass(Lane& lane, v1::OutputChunk& chunk);
  void PassWaiting(Lane& lane);
  void Interrupt(Lane& lane);
  void Settle();

  Executor& executor_;
  const bool one_stream_;
  std::function<void(v1::StreamOutputResponse)> write_;
  std::array<Lane, 2> lanes_;
  v1::StreamOutputResponse ready_;
  bool paused_ = false;
};

}  // namespace muster::cli
