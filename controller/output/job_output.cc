#include "controller/output/job_output.h"

#include "common/log.h"
#include "common/text.h"
#include "controller/store/records.h"

namespace muster::controller {

void JobOutput::Resume() {
  writing_ = true;
  log_->Load([self = shared_from_this()](const absl::Status& status) {
    LogFailure(status);
    self->RecallSequences();
    self->writing_ = false;
    self->Write();
  });
}

void JobOutput::RecallSequences() {
  uint64_t whole = 0;
  for (OutputLog::Piece piece = log_->Read(0); !piece.bytes.empty(); piece = log_->Read(whole)) {
    whole = piece.end();
    v1::StreamOutputResponse kept;
    kept.ParseFromString(piece.bytes);
    for (const v1::OutputChunk& chunk : kept.chunks()) {
      if (chunk.rank() != kWholeJob)
        next_sequence_[{chunk.job_id(), chunk.node_index()}] = chunk.sequence() + 1;
    }
  }
  log_->CutAt(whole);
  written_ = log_->end();
}

uint64_t JobOutput::Append(Source source, wire::OutputRequest& batch) {
  uint64_t& next = next_sequence_[source];
  uint64_t sequence = batch.sequence();
  for (v1::OutputChunk& chunk : *batch.mutable_chunks()) {
    chunk.set_job_id(source.first);
    chunk.set_node_index(source.second);
    chunk.set_sequence(sequence);
    if (sequence++ >= next) Add(chunk);
  }
  next = std::max(next, sequence);
  const uint64_t end = taken();
  Write();
  return end;
}

void JobOutput::AppendRemark(const std::string& lines) {
  constexpr size_t kChunkBytes = 64 << 10;
  for (size_t at = 0; at < lines.size(); at += kChunkBytes) {
    v1::OutputChunk chunk;
    chunk.set_rank(kWholeJob);
    chunk.set_stream(v1::OutputChunk::STREAM_STDERR);
    chunk.set_data(lines.substr(at, kChunkBytes));
    Add(chunk);
  }
  Write();
}

void JobOutput::Add(v1::OutputChunk& chunk) {
  constexpr size_t kLargeChunkBytes = 64 << 10;
  if (settled() == taken()) last_progress_ = scheduler_.Now();
  if (unwritten_.size() <= (writing_ ? 1 : 0) || unwritten_.back().size() >= log_->piece_bytes())
    unwritten_.emplace_back();
  // More of its kind will follow, and growing would copy it again.
  if (unwritten_.back().empty() && chunk.data().size() >= kLargeChunkBytes)
    unwritten_.back().reserve(8 * kLargeChunkBytes);
  v1::StreamOutputResponse alone;
  alone.add_chunks()->Swap(&chunk);
  alone.AppendToString(&unwritten_.back());
  unwritten_bytes_ += alone.GetCachedSize();
}

void JobOutput::Write() {
  if (unwritten_.empty() || std::exchange(writing_, true)) return;
  log_->Append({written_, unwritten_.front()},
               std::bind_front(&JobOutput::OnWritten, shared_from_this()));
}

void JobOutput::OnWritten(const absl::Status& status) {
  constexpr absl::Duration kPause = absl::Seconds(1);
  if (!status.ok() && insisting_) {
    if (!next_try_) log::Error("a job's output has to wait: ", status.message());
    next_try_ = scheduler_.After(kPause, [this] {
      writing_ = false;
      Write();
    });
    return AnswerWaitersUpTo(taken());
  }
  next_try_.reset();
  if (settled() == written_) last_progress_ = scheduler_.Now();
  written_ += unwritten_.front().size();
  unwritten_bytes_ -= unwritten_.front().size();
  unwritten_.pop_front();
  writing_ = false;
  log_->Release(owner_offset_);
  AnswerWaitersUpTo(written_);
  changed.Notify();
  Write();
}

void JobOutput::WhenWritten(std::function<void()> then) {
  if (unwritten_.empty() || next_try_) return then();
  waiters_.emplace_back(taken(), std::move(then));
}

void JobOutput::AnswerWaitersUpTo(uint64_t offset) {
  for (; !waiters_.empty() && waiters_.front().first <= offset; waiters_.pop_front())
    waiters_.front().second();
}

uint64_t JobOutput::settled() const { return std::min(written_, owner_offset_ + owner_credit_); }

std::optional<std::string> JobOutput::Obstacle() const {
  const int64_t seconds = absl::ToInt64Seconds(scheduler_.Now() - last_progress_);
  if (seconds < 1 || settled() == taken()) return std::nullopt;
  return Cat("the job's output has waited ", seconds, " s for ",
             settled() < written_ ? "its reader" : "the store");
}

void JobOutput::NoteOwnerAt(uint64_t offset, bool acknowledged) {
  constexpr uint64_t kBacklogBytes = 1 << 20;
  const uint64_t before = settled();
  owner_offset_ = std::max(owner_offset_, offset);
  owner_credit_ = acknowledged ? 0 : kBacklogBytes;
  log_->Release(owner_offset_);
  if (settled() <= before) return;
  last_progress_ = scheduler_.Now();
  changed.Notify();
}

void JobOutput::Complete() {
  complete_ = true;
  changed.Notify();
}

}  // namespace muster::controller
