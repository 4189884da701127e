// One job's output at the controller: taken from its nodes, each chunk once, and kept for readers.
//
// A node keeps what it has sent until that is *settled*, which is when a controller's death could
// no longer lose it: once it is stored, or for an attached job once its owner has it.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "common/base/ids.h"
#include "common/job_model.h"
#include "common/observers.h"
#include "controller/output/output_log.h"
#include "muster/internal/v1/control.pb.h"
#include "muster/v1/jobs.pb.h"

namespace muster::controller {

class JobOutput : public std::enable_shared_from_this<JobOutput> {
 public:
  // The `job_id` and `node_index` of chunks.
  using Source = std::pair<uint64_t, uint32_t>;

  // If `awaits_owner`, the job is held to the pace of its owner.
  JobOutput(Scheduler& scheduler, std::unique_ptr<OutputLog> log, uint64_t log_id,
            bool awaits_owner)
      : scheduler_(scheduler),
        log_(std::move(log)),
        log_id_(log_id),
        owner_offset_(awaits_owner ? 0 : kNoOwner) {}

  // Takes up where an earlier controller has stopped. No batch may come before the log is loaded.
  void Resume();

  // Takes what is new of a batch. It is all settled when the offset that is returned is.
  uint64_t Append(Source source, wire::OutputRequest& batch);
  // The number of the first chunk that has not been taken.
  uint64_t NextSequence(Source source) { return next_sequence_[source]; }
  void Forget(Source source) { next_sequence_.erase(source); }
  // Muster's own words, on stderr.
  void AppendRemark(const std::string& lines);

  // Calls back, maybe at once, when all that is taken by now is in the log or has failed to get
  // there.
  void WhenWritten(std::function<void()> then);
  void KeepOnlyNewest(uint64_t bytes) { log_->KeepOnlyNewest(bytes); }

  uint64_t taken() const { return written_ + unwritten_bytes_; }
  uint64_t settled() const;
  // What keeps it from being settled, in words, if that has gone on for a while.
  std::optional<std::string> Obstacle() const;

  // An owner that does not acknowledge is taken to have what has been sent to it, and a little
  // more.
  void NoteOwnerAt(uint64_t offset, bool acknowledged);
  void NoteOwnerGone() { NoteOwnerAt(kNoOwner, /*acknowledged=*/true); }

  // From now on, what cannot be written is a gap and holds up nothing.
  void StopInsisting() { insisting_ = false; }

  // The job has finished.
  void Complete();
  bool complete() const { return complete_ && unwritten_.empty(); }

  const OutputLog& log() const { return *log_; }
  uint64_t log_id() const { return log_id_; }

  // There is more to read, more is settled, or it is complete.
  Observers<> changed;

 private:
  static constexpr uint64_t kNoOwner = UINT64_MAX / 2;

  void RecallSequences();
  void Add(v1::OutputChunk& chunk);
  void Write();
  void OnWritten(const absl::Status& status);
  void AnswerWaitersUpTo(uint64_t offset);

  Scheduler& scheduler_;
  const std::unique_ptr<OutputLog> log_;
  const uint64_t log_id_;
  std::map<Source, uint64_t> next_sequence_;

  // Nodes send only so much before they hear that it is settled, which bounds this.
  std::deque<std::string> unwritten_;
  uint64_t unwritten_bytes_ = 0;
  uint64_t written_ = 0;
  bool writing_ = false;  // The first of `unwritten_`.
  bool insisting_ = true;
  Subscription next_try_;
  std::deque<std::pair<uint64_t, std::function<void()>>>
      waiters_;  // With the offset they wait for.

  uint64_t owner_offset_;
  uint64_t owner_credit_ = 0;
  absl::Time last_progress_;  // Or when there came to be something to settle.
  bool complete_ = false;
};

}  // namespace muster::controller
