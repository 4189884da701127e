// One job's output at the controller: taken from its nodes, each chunk once, and kept for readers.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "common/base/ids.h"
#include "common/job_model.h"
#include "common/observers.h"
#include "common/text.h"
#include "controller/output/output_log.h"
#include "muster/internal/v1/control.pb.h"
#include "muster/v1/jobs.pb.h"

namespace muster::controller {

class JobOutput {
 public:
  // If `awaits_owner`, the job is held to the pace of its owner.
  JobOutput(std::unique_ptr<OutputLog> log, bool awaits_owner)
      : log_(std::move(log)), owner_offset_(awaits_owner ? 0 : kNoOwner) {}

  static std::string SourceOf(JobId job, const std::string& node) {
    return Cat(Number(job), " ", node);
  }

  // `source` names a job and a node. Returns the sequence number to acknowledge.
  uint64_t Append(const std::string& source, wire::OutputRequest& batch) {
    auto& chunks = *batch.mutable_chunks();
    uint64_t& next = next_sequence_.try_emplace(source, batch.sequence()).first->second;
    const uint64_t end = batch.sequence() + chunks.size();
    if (end <= next) return next;
    if (next > batch.sequence())
      chunks.DeleteSubrange(0, static_cast<int>(next - batch.sequence()));
    next = end;
    v1::StreamOutputResponse fresh;
    fresh.mutable_chunks()->Swap(&chunks);
    Add(fresh);
    return end;
  }

  void Forget(const std::string& source) { next_sequence_.erase(source); }

  // Muster's own words, on stderr.
  void AppendRemark(const std::string& lines) {
    constexpr size_t kChunkBytes = 64 << 10;
    for (size_t at = 0; at < lines.size(); at += kChunkBytes) {
      v1::StreamOutputResponse remark;
      v1::OutputChunk& chunk = *remark.add_chunks();
      chunk.set_rank(kWholeJob);
      chunk.set_stream(v1::OutputChunk::STREAM_STDERR);
      chunk.set_data(lines.substr(at, kChunkBytes));
      Add(remark);
    }
  }

  // Whether nodes may be told to send more. Each sends a bounded amount without that.
  bool has_room() const {
    constexpr uint64_t kBacklogBytes = 1 << 20;
    return owner_offset_ == kNoOwner || log_->end() - owner_offset_ < kBacklogBytes;
  }

  void NoteOwnerAt(uint64_t offset) {
    const bool had_room = has_room();
    owner_offset_ = offset;
    log_->Release(offset);
    if (!had_room && has_room()) room_made.Notify();
  }
  void NoteOwnerGone() { NoteOwnerAt(kNoOwner); }

  // The job has finished.
  void Complete() {
    complete_ = true;
    grown.Notify();
  }
  bool complete() const { return complete_; }

  const OutputLog& log() const { return *log_; }

  Observers<> grown;
  Observers<> room_made;

 private:
  static constexpr uint64_t kNoOwner = UINT64_MAX;

  void Add(const v1::StreamOutputResponse& chunks) {
    log_->Append(chunks.SerializeAsString());
    log_->Release(owner_offset_);
    grown.Notify();
  }

  std::unique_ptr<OutputLog> log_;
  uint64_t owner_offset_;
  std::map<std::string, uint64_t> next_sequence_;
  bool complete_ = false;
};

}  // namespace muster::controller
