#include "cli/terminal/line_merger.h"

#include <algorithm>

namespace muster::cli {
namespace {

auto SourceOf(const v1::OutputChunk& chunk) { return std::pair(chunk.job_id(), chunk.rank()); }
size_t CostOf(const v1::OutputChunk& chunk) {
  return sizeof chunk + sizeof(std::string) + chunk.data().size();
}

}  // namespace

void LineMerger::Add(v1::StreamOutputResponse& output, const BeforeWaiting& before_waiting) {
  for (v1::OutputChunk& chunk : *output.mutable_chunks()) {
    Lane& lane = lanes_[!one_stream_ && chunk.stream() == v1::OutputChunk::STREAM_STDERR ? 1 : 0];
    if (!lane.holder || lane.holder == SourceOf(chunk)) {
      Pass(lane, chunk);
      if (!lane.holder) PassWaiting(lane);
      continue;
    }
    if (before_waiting) before_waiting(chunk);
    lane.waiting_bytes += CostOf(chunk);
    lane.waiting.push_back(std::move(chunk));
    while (lane.waiting_bytes > kMaxWaitingBytes) Interrupt(lane);
  }
  Settle();
}

void LineMerger::Pass(Lane& lane, v1::OutputChunk& chunk) {
  if (const auto tag = lane.interrupted.extract(SourceOf(chunk))) {
    chunk.set_data(chunk.data() == "\n" ? "" : tag.mapped() + chunk.data());
  }
  lane.holder = SourceOf(chunk);
  if (chunk.data().empty() || chunk.data().ends_with('\n') || chunk.last()) {
    lane.holder.reset();
    lane.limit.reset();
  } else {
    lane.line_end.set_stream(chunk.stream());
    lane.line_end.set_tag(chunk.tag());
  }
  if (!chunk.data().empty()) ready_.add_chunks()->Swap(&chunk);
}

void LineMerger::PassWaiting(Lane& lane) {
  while (true) {
    const auto next = lane.holder ? std::ranges::find(lane.waiting, *lane.holder, SourceOf)
                                  : lane.waiting.begin();
    if (next == lane.waiting.end()) return;
    lane.waiting_bytes -= CostOf(*next);
    Pass(lane, *next);
    lane.waiting.erase(next);
  }
}

// Only where tags have been asked for may a byte be added.
void LineMerger::Interrupt(Lane& lane) {
  if (!lane.line_end.tag().empty()) {
    lane.interrupted[*lane.holder] = lane.line_end.tag();
    (*ready_.add_chunks() = lane.line_end).set_data("\n");
  }
  lane.holder.reset();
  lane.limit.reset();
  PassWaiting(lane);
}

void LineMerger::Settle() {
  for (Lane& lane : lanes_) {
    if (paused_) lane.limit.reset();
    if (paused_ || lane.waiting.empty() || lane.limit) continue;
    lane.limit = executor_.After(kLongestHold, [this, &lane] {
      Interrupt(lane);
      Settle();
    });
  }
  if (!ready_.chunks().empty()) write_(std::exchange(ready_, {}));
}

void LineMerger::SetPaused(bool paused) {
  if (std::exchange(paused_, paused) != paused) Settle();
}

void LineMerger::Finish() {
  for (Lane& lane : lanes_) {
    while (!lane.waiting.empty()) Interrupt(lane);
  }
  Settle();
}

}  // namespace muster::cli
