// Output on its way in from agents, and out through Jobs.StreamOutput.

#include "common/rpc/daemon_methods.h"
#include "common/rpc/public_methods.h"
#include "controller/service/services.h"

namespace muster::controller {
namespace {

// How far a reader's stream may run ahead of the reader.
constexpr size_t kStreamAheadBytes = 512 << 10;

// One node's stream for one job.
class Intake {
 public:
  Intake(Core& core, rpc::Stream& stream) : core_(core), stream_(stream) {}

  void Receive(wire::OutputRequest& batch) {
    if (!output_) {
      if (const absl::Status status = Begin(batch); !status.ok()) return stream_.Close(status);
    }
    for (v1::OutputChunk& chunk : *batch.mutable_chunks()) chunk.set_job_id(spawned_id_);
    taken_ = output_->Append(source_, batch);
    Acknowledge();
  }

 private:
  absl::Status Begin(const wire::OutputRequest& first) {
    const std::string& node = first.node();
    if (!stream_.caller().MayBeNode(node))
      return absl::PermissionDeniedError("it is another node's");
    const LiveJob* job = core_.lifecycle.Find(first.nspace());
    if (job == nullptr || !job->shares().contains(node)) return absl::NotFoundError("no such job");
    source_ = JobOutput::SourceOf(job->id(), node);
    spawned_id_ = job->spawned() ? Number(job->id()) : 0;
    output_ = core_.outputs.Open(job->root());
    on_room_ = output_->room_made.Add([this] { Acknowledge(); });
    return absl::OkStatus();
  }

  void Acknowledge() {
    if (!output_->has_room()) return;
    wire::OutputResponse ack;
    ack.set_sequence(taken_);
    stream_.Send(ack.SerializeAsString());
  }

  Core& core_;
  rpc::Stream& stream_;
  std::string source_;
  uint64_t spawned_id_ = 0;
  std::shared_ptr<JobOutput> output_;
  Subscription on_room_;
  uint64_t taken_ = 0;
};

// One call of StreamOutput. The stream's handlers own it.
class Follower : public std::enable_shared_from_this<Follower> {
 public:
  Follower(rpc::Stream& stream, std::shared_ptr<JobOutput> output,
           const v1::StreamOutputRequest& request, Subscription claim)
      : stream_(stream),
        output_(std::move(output)),
        claim_(std::move(claim)),
        owner_(request.owner()),
        offset_(request.offset()) {
    if (!request.follow() && !owner_) stop_at_ = output_->log().end();
  }

  void Start() {
    on_growth_ = output_->grown.Add([this] { Pump(); });
    stream_.Start({.on_drained = [self = shared_from_this()] { self->Pump(); }});
    Pump();
  }

 private:
  void Pump() {
    const std::shared_ptr<Follower> alive = shared_from_this();
    const uint64_t end = stop_at_.value_or(output_->log().end());
    while (offset_ < end && stream_.queued_bytes() < kStreamAheadBytes) SendNext();
    if (owner_) output_->NoteOwnerAt(offset_);
    if (offset_ >= end && (stop_at_ || output_->complete())) stream_.Close();
  }

  void SendNext() {
    OutputLog::Piece piece = output_->log().Read(offset_);
    v1::StreamOutputResponse position;
    position.set_skipped_bytes(piece.offset - offset_);
    offset_ = piece.offset + piece.bytes.size();
    position.set_next_offset(offset_);
    position.AppendToString(&piece.bytes);
    stream_.Send(std::move(piece.bytes));
  }

  rpc::Stream& stream_;
  const std::shared_ptr<JobOutput> output_;
  const Subscription claim_;
  const bool owner_;
  uint64_t offset_;
  std::optional<uint64_t> stop_at_;
  Subscription on_growth_;
};

void StreamOutput(Core& core, const v1::StreamOutputRequest& request,
                  const rpc::Responder<v1::StreamOutputResponse>& responder, const v1::Job& job,
                  LiveJob* /*live*/) {
  const JobId id{job.root_id() != 0 ? job.root_id() : job.id()};
  std::shared_ptr<JobOutput> output = core.outputs.Open(id);
  if (request.offset() > output->log().end()) {
    return responder.Fail(absl::OutOfRangeError(
        Cat("the output of job ", job.id(), " ends at offset ", output->log().end())));
  }
  absl::StatusOr<Subscription> claim = request.owner() ? core.outputs.Claim(id) : Subscription();
  if (!claim.ok()) return responder.Fail(claim.status());
  std::make_shared<Follower>(responder.stream(), std::move(output), request, *std::move(claim))
      ->Start();
}

}  // namespace

void ServeOutput(rpc::Router& router, Core& core) {
  ServeForJob(router, core, rpc::kStreamOutput, std::bind_front(StreamOutput, std::ref(core)));
  router.Add(
      rpc::kOutputPath, rpc::Role::kAgent, [&core](const std::shared_ptr<rpc::Stream>& stream) {
        stream->Start({.on_message = rpc::Parsing<wire::OutputRequest>(
                           *stream, std::bind_front(&Intake::Receive,
                                                    std::make_shared<Intake>(core, *stream)))});
      });
}

}  // namespace muster::controller
