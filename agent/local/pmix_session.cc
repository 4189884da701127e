#include "agent/local/pmix_session.h"

#include <algorithm>

#include "agent/local/replies.h"
#include "common/text.h"

namespace muster::agent {
namespace {

// A get also ends when its owner finishes, so this matters only to ranks that wait for each other.
// A fence has no such default: a rank may work for days while the others wait in MPI_Finalize.
constexpr absl::Duration kDefaultGetTimeout = absl::Minutes(10);

// PMIx's own limits, which the shim keeps to.
constexpr size_t kMaxKeyBytes = 511;
constexpr size_t kMaxNamespaceBytes = 255;

std::optional<absl::Duration> TimeoutOf(uint32_t timeout_ms) {
  return timeout_ms == 0 ? std::nullopt : std::optional(absl::Milliseconds(timeout_ms));
}

}  // namespace

PmixSession::PmixSession(Exchange& exchange, JobHost& host, Rank rank,
                         std::unique_ptr<FramePipe> channel, std::function<void()> on_over)
    : exchange_(exchange),
      host_(host),
      rank_(rank),
      client_(exchange.waits().NewClient()),
      channel_(std::move(channel)),
      on_over_(std::move(on_over)) {
  channel_->set_handlers({.on_frame = std::bind_front(&PmixSession::OnFrame, this),
                          .on_closed = std::bind_front(&PmixSession::OnClosed, this)});
}

void PmixSession::Welcome(uint64_t tag, uint32_t version) {
  host_.NoteInit(rank_, Protocol::kPmix);
  JobData& job = *host_.data();
  Reply(tag, absl::OkStatus(), Encode(local::Welcome{version, job.info(), host_.held_in_init()}),
        job.segment().ShareForReading());
  events_ =
      host_.events().Listen(rank_, [this](std::string frame) { channel_->Send(std::move(frame)); });
}

void PmixSession::Reply(uint64_t tag, const absl::Status& status, std::string_view payload, Fd fd) {
  channel_->Send(ReplyFrame(tag, status, payload), std::move(fd));
}

void PmixSession::OnFrame(Frame& frame) {
  const uint64_t tag = frame.tag;
  if (finalized_) return Reply(tag, absl::FailedPreconditionError("the rank has finalized"));
  if (Dispatch<local::Get, local::Fence, local::Commit, local::OpenJob, local::CleanUpLater,
               local::Abort, local::Finalize, local::Spawn, local::Connect, local::Publish,
               local::Lookup, local::Unpublish, local::Notify, local::SignalRanks, local::Allocate,
               local::ListJobs, local::AwaitResume>(frame,
                                                    [&](auto& request) { Handle(tag, request); })) {
    return;
  }
  const bool known = frame.type > static_cast<uint16_t>(local::Type::kHello) &&
                     frame.type <= static_cast<uint16_t>(local::kLastType);
  Reply(tag, known ? absl::InvalidArgumentError(Cat("malformed request of type ", frame.type))
                   : absl::UnimplementedError(Cat("unknown request type ", frame.type)));
}

void PmixSession::OnClosed(const absl::Status& status) {
  if (!status.ok()) {
    Reply(0, status);
  } else if (!finalized_) {
    host_.NoteHangUp(rank_);
  }
  std::exchange(on_over_, nullptr)();
}

void PmixSession::Handle(uint64_t tag, const local::Finalize& /*request*/) {
  finalized_ = true;
  events_.reset();
  exchange_.waits().Abandon(client_);
  exchange_.NoteFinalize(*host_.data(), rank_, Protocol::kPmix);
  Reply(tag, absl::OkStatus());
}

void PmixSession::Handle(uint64_t tag, const local::Abort& request) {
  host_.Abort(rank_, request.status, request.message);
  Reply(tag, absl::OkStatus());
}

void PmixSession::Handle(uint64_t tag, const local::Commit& request) {
  Reply(tag, exchange_.Commit(*host_.data(), rank_, request.entries));
}

void PmixSession::Handle(uint64_t tag, local::CleanUpLater& request) {
  Reply(tag, host_.CleanUpLater(std::move(request.paths)));
}

void PmixSession::Handle(uint64_t tag, const local::AwaitResume& /*request*/) {
  host_.AwaitResume(exchange_.waits().Open(
      client_, std::nullopt, [this, tag](const absl::Status& status) { Reply(tag, status); }));
}

std::shared_ptr<Waiter> PmixSession::WaitForPayload(uint64_t tag, uint32_t timeout_ms,
                                                    Subscription shown) {
  return exchange_.waits().Open(client_, TimeoutOf(timeout_ms),
                                [this, tag, shown = std::move(shown)](const absl::Status& status) {
                                  if (!status.ok()) Reply(tag, status);
                                });
}

std::shared_ptr<Waiter> PmixSession::WaitInFence(uint64_t tag, const local::Fence& fence) {
  Subscription shown =
      host_.activity().Begin(rank_, Activity::InFence(host_.data()->info(), fence.members));
  return exchange_.waits().Open(client_, TimeoutOf(fence.timeout_ms),
                                [this, tag, shown = std::move(shown)](const absl::Status& status) {
                                  // The fault is Muster's. Open MPI would ignore it, and crash on
                                  // the data that it lacks.
                                  if (absl::IsAborted(status) && !host_.data()->recoverable())
                                    return host_.Fail(rank_, status);
                                  Reply(tag, status);
                                });
}

void PmixSession::EnterFence(uint64_t tag, local::Fence& request, std::shared_ptr<Waiter> waiter) {
  if (!waiter) return;
  exchange_.fences().Enter(
      host_.data(), rank_, std::move(request.members),
      {tag, Protocol::kPmix, request.collect ? Collect::kBelowCutoff : Collect::kNo,
       std::move(waiter)});
}

void PmixSession::Handle(uint64_t tag, local::Fence& request) {
  EnterFence(tag, request, WaitInFence(tag, request));
}

// The lowest member of each job tells the controller before it enters, so nobody leaves the fence
// until that is stored.
void PmixSession::Handle(uint64_t tag, local::Connect& request) {
  const std::shared_ptr<Waiter> waiter = WaitInFence(tag, request.fence);
  const std::vector<std::string> nspaces = Signature::NamespacesOf(request.fence.members);
  const bool follows = std::ranges::any_of(request.fence.members, [&](const local::Members& some) {
    return some.nspace == host_.data()->nspace() && some.ranks.begin < rank_;
  });
  if (follows || nspaces.size() < 2) return EnterFence(tag, request.fence, waiter);
  wire::AskRequest ask;
  ask.mutable_connect()->set_connected(request.connected);
  for (const std::string& nspace : nspaces) ask.mutable_connect()->add_nspaces(ToText(nspace));
  host_.controller().Ask(
      *host_.data(), rank_, Cat(tag), std::move(ask), waiter,
      [this, tag, waiter, fence = request.fence](const wire::AskResponse& /*stored*/) mutable {
        EnterFence(tag, fence, waiter);
      });
}

void PmixSession::Handle(uint64_t tag, const local::Spawn& request) {
  absl::StatusOr<wire::AskRequest> ask = ToAsk(request, host_.data()->info().NodeNameOf(rank_));
  if (!ask.ok()) return Reply(tag, ask.status());
  ask->mutable_spawn()->set_remark_on_failure(host_.behind_gateway());
  // What is posted through a gateway can be read only through one.
  v1::JobSpec& child = *ask->mutable_spawn()->mutable_spec();
  if (child.pmi() == v1::PMI_UNSPECIFIED && std::ranges::any_of(child.apps(), IsChildOfOpenMpi))
    child.set_pmi(host_.behind_gateway() ? v1::PMI_OPENPMIX : v1::PMI_SHIM);
  Ask(tag, *std::move(ask));
}

void PmixSession::Ask(uint64_t tag, wire::AskRequest request) {
  const std::shared_ptr<Waiter> waiter =
      WaitForPayload(tag, 0, host_.activity().Begin(rank_, Activity::InCall(request)));
  const wire::AskRequest::KindCase kind = request.kind_case();
  host_.controller().Ask(*host_.data(), rank_, Cat(tag), std::move(request), waiter,
                         [this, tag, kind, waiter](const wire::AskResponse& response) {
                           waiter->Answer(absl::OkStatus());
                           Reply(tag, absl::OkStatus(), PayloadOf(kind, response));
                         });
}

void PmixSession::WithJob(const std::string& nspace, bool patient,
                          const std::shared_ptr<Waiter>& waiter,
                          std::function<void(const std::shared_ptr<JobData>&)> then) {
  if (!waiter) return;
  if (nspace.size() > kMaxNamespaceBytes) {
    return waiter->Answer(absl::InvalidArgumentError("the namespace is too long"));
  }
  exchange_.jobs().Await({nspace}, patient, waiter,
                         [this, waiter, then = std::move(then)](const JobTable::Jobs& jobs) {
                           if (jobs[0]->user() == host_.data()->user()) return then(jobs[0]);
                           waiter->Answer(NoSuchJob(jobs[0]->nspace()));
                         });
}

void PmixSession::Handle(uint64_t tag, const local::Get& request) {
  if (request.key.size() > kMaxKeyBytes) {
    return Reply(tag, absl::InvalidArgumentError("the key is too long"));
  }
  const std::shared_ptr<Waiter> waiter = exchange_.waits().Open(
      client_, TimeoutOf(request.timeout_ms).value_or(kDefaultGetTimeout),
      [this, tag, request,
       shown = host_.activity().Begin(rank_, Activity::InGet(host_.data()->info(), request))](
          const absl::Status& status) {
        return status.ok() && request.send_value ? ReplyWithValue(tag, request)
                                                 : Reply(tag, status);
      });
  WithJob(request.nspace, request.patience == local::Patience::kWait, waiter,
          [this, request, waiter](const std::shared_ptr<JobData>& job) {
            exchange_.modex().Get(job, request, waiter);
          });
}

void PmixSession::ReplyWithValue(uint64_t tag, const local::Get& request) {
  const std::shared_ptr<JobData> job = exchange_.jobs().Find(request.nspace);
  if (!job) return Reply(tag, NoSuchJob(request.nspace));
  Reply(tag, absl::OkStatus(),
        job->segment().Find({Scope::kGlobal, request.rank, request.key})->value());
}

void PmixSession::Handle(uint64_t tag, const local::OpenJob& request) {
  const std::shared_ptr<Waiter> waiter = WaitForPayload(tag, request.timeout_ms);
  WithJob(request.nspace, request.wait, waiter,
          [this, tag, waiter](const std::shared_ptr<JobData>& job) {
            waiter->Answer(absl::OkStatus());
            Reply(tag, absl::OkStatus(), Encode(job->info()), job->segment().ShareForReading());
          });
}

}  // namespace muster::agent
