// Output on its way in from agents and out through Jobs.StreamOutput, and Jobs.Remove.

#include <deque>

#include "common/rpc/daemon_methods.h"
#include "common/rpc/public_methods.h"
#include "controller/service/services.h"

namespace muster::controller {
namespace {

// How far a reader's stream may run ahead of the reader.
constexpr size_t kStreamAheadBytes = 512 << 10;

// Silence alone does not close an owner's stream. But one that has given up a silent connection
// closes it when the network is back, and needs this long to have dialled again.
constexpr absl::Duration kOwnerGrace = absl::Seconds(15);

// One node's stream for one job.
class Intake {
 public:
  Intake(Core& core, rpc::Stream& stream) : core_(core), stream_(stream) {}

  void Receive(wire::OutputRequest& batch) {
    if (!output_) {
      if (const absl::Status status = Begin(batch); !status.ok()) return stream_.Close(status);
    }
    // A straggler, whose chunks could no longer be told from new ones.
    if (core_.lifecycle.Find(job_) == nullptr)
      return stream_.Close(absl::NotFoundError("no such job"));
    if (spilling_) return;
    const uint64_t first_new = std::max(batch.sequence(), output_->NextSequence(source_));
    const uint64_t end = batch.sequence() + batch.chunks_size();
    spilling_ = first_new < end &&
                !core_.outputs.Admit(root_, static_cast<int64_t>(batch.ByteSizeLong()), can_spill_);
    unsettled_.push_back(spilling_ ? End{output_->taken(), first_new}
                                   : End{output_->Append(source_, batch), end});
    Acknowledge();
  }

 private:
  // Of a batch.
  struct End {
    uint64_t offset;
    uint64_t sequence;
  };

  absl::Status Begin(const wire::OutputRequest& first) {
    const std::string& node = first.node();
    if (!stream_.caller().MayBeNode(node))
      return absl::PermissionDeniedError("it is another node's");
    const LiveJob* job = core_.lifecycle.Find(first.nspace());
    if (job == nullptr || !job->launched || !job->shares().contains(node) ||
        job->shares().at(node).abandoned)
      return absl::NotFoundError("no such job");
    job_ = job->id();
    root_ = job->root();
    can_spill_ = first.can_spill();
    source_ = SourceOf(*job, node);
    output_ = core_.outputs.Find(job->root());
    on_change_ = output_->changed.Add([this] { Acknowledge(); });
    return absl::OkStatus();
  }

  void Acknowledge() {
    wire::OutputResponse ack;
    for (; !unsettled_.empty() && unsettled_.front().offset <= output_->settled();
         unsettled_.pop_front()) {
      ack.set_sequence(unsettled_.front().sequence);
      ack.set_spill(spilling_ && unsettled_.size() == 1);
    }
    if (ack.sequence() > 0 || ack.spill()) stream_.Send(ack.SerializeAsString());
  }

  Core& core_;
  rpc::Stream& stream_;
  JobId job_{};
  JobId root_{};
  bool can_spill_ = false;
  bool spilling_ = false;  // The last of `unsettled_` is where the node takes over.
  JobOutput::Source source_;
  std::shared_ptr<JobOutput> output_;
  Subscription on_change_;
  std::deque<End> unsettled_;
};

// One call of StreamOutput. The stream's handlers own it.
class Follower : public std::enable_shared_from_this<Follower> {
 public:
  Follower(rpc::Stream& stream, std::shared_ptr<JobOutput> output,
           const v1::StreamOutputRequest& request, Subscription claim)
      : stream_(stream),
        output_(std::move(output)),
        claim_(std::move(claim)),
        paces_(request.owner() && !request.acknowledges()),
        offset_(request.offset()) {
    if (!request.follow() && !request.owner()) stop_at_ = output_->log().end();
  }

  void Start() {
    on_growth_ = output_->changed.Add([this] { Pump(); });
    stream_.Start({.on_drained = [self = shared_from_this()] { self->Pump(); }});
    Pump();
  }

 private:
  void Pump() {
    const std::shared_ptr<Follower> alive = shared_from_this();
    const uint64_t end = stop_at_.value_or(output_->log().end());
    while (offset_ < end && stream_.queued_bytes() < kStreamAheadBytes) SendNext();
    if (paces_) output_->NoteOwnerAt(offset_, /*acknowledged=*/false);
    if (offset_ >= end && (stop_at_ || output_->complete())) stream_.Close();
  }

  void SendNext() {
    OutputLog::Piece piece = output_->log().Read(offset_);
    v1::StreamOutputResponse position;
    position.set_skipped_bytes(piece.offset - offset_);
    offset_ = piece.offset + piece.bytes.size();
    position.set_next_offset(offset_);
    position.set_log_id(output_->log_id());
    position.AppendToString(&piece.bytes);
    stream_.Send(std::move(piece.bytes));
  }

  rpc::Stream& stream_;
  const std::shared_ptr<JobOutput> output_;
  const Subscription claim_;
  const bool paces_;  // It is the owner, and will not say what it has received.
  uint64_t offset_;
  std::optional<uint64_t> stop_at_;
  Subscription on_growth_;
};

void Follow(Core& core, JobId root, v1::StreamOutputRequest request,
            const rpc::Responder<v1::StreamOutputResponse>& responder,
            const absl::StatusOr<std::shared_ptr<JobOutput>>& output) {
  if (!output.ok()) return responder.Fail(output.status());
  if (request.log_id() != 0 && request.log_id() != (*output)->log_id()) request.set_offset(0);
  if (const uint64_t end = (*output)->log().end(); request.offset() > end)
    return responder.Fail(
        absl::OutOfRangeError(Cat("the output of job ", Number(root), " ends at offset ", end)));
  const absl::Duration grace =
      responder.stream().caller_host().empty() ? absl::ZeroDuration() : kOwnerGrace;
  absl::StatusOr<Subscription> claim =
      request.owner() ? core.outputs.Claim(root, grace) : Subscription();
  if (!claim.ok()) return responder.Fail(claim.status());
  if (request.owner() && request.acknowledges())
    (*output)->NoteOwnerAt(request.offset(), /*acknowledged=*/true);
  std::make_shared<Follower>(responder.stream(), *output, request, *std::move(claim))->Start();
}

void StreamOutput(Core& core, const v1::StreamOutputRequest& request,
                  const rpc::Responder<v1::StreamOutputResponse>& responder, const v1::Job& job,
                  LiveJob* /*live*/) {
  core.outputs.Open(RootOf(job),
                    std::bind_front(Follow, std::ref(core), RootOf(job), request, responder));
}

void AcknowledgeOutput(Core& core, const v1::AcknowledgeOutputRequest& request,
                       const rpc::Responder<v1::AcknowledgeOutputResponse>& responder,
                       const v1::Job& job, LiveJob* /*live*/) {
  const std::shared_ptr<JobOutput> output = core.outputs.Find(RootOf(job));
  if (output && output->log_id() == request.log_id())
    output->NoteOwnerAt(std::min(request.offset(), output->log().end()), /*acknowledged=*/true);
  responder.Finish({});
}

void RemoveJob(Core& core, const v1::RemoveRequest& /*request*/,
               const rpc::Responder<v1::RemoveResponse>& responder, const v1::Job& job,
               LiveJob* live) {
  if (live == nullptr) return core.outputs.Remove(job, Finishing(responder));
  responder.Fail(absl::FailedPreconditionError(Cat("job ", job.id(), " has not finished")));
}

}  // namespace

void ServeOutput(rpc::Router& router, Core& core) {
  ServeForJob(router, core, rpc::kRemove, std::bind_front(RemoveJob, std::ref(core)));
  ServeForJob(router, core, rpc::kStreamOutput, std::bind_front(StreamOutput, std::ref(core)));
  ServeForJob(router, core, rpc::kAcknowledgeOutput,
              std::bind_front(AcknowledgeOutput, std::ref(core)));
  router.Add(
      rpc::kOutputPath, rpc::Role::kAgent, [&core](const std::shared_ptr<rpc::Stream>& stream) {
        stream->Start({.on_message = rpc::Parsing<wire::OutputRequest>(
                           *stream, std::bind_front(&Intake::Receive,
                                                    std::make_shared<Intake>(core, *stream)))});
      });
}

}  // namespace muster::controller
