#include "controller/service/stdin_service.h"

#include "common/rpc/public_methods.h"
#include "controller/service/services.h"

namespace muster::controller {
namespace {

constexpr size_t kMaxWriteBytes = 1 << 20;

v1::WriteStdinResponse ResponseOf(uint64_t offset, bool closed) {
  v1::WriteStdinResponse response;
  response.set_offset(offset);
  response.set_closed(closed);
  return response;
}

std::set<std::string> ReadersOf(const Job& job) {
  if (!job.spec().stdin_to_all()) return {job.NodeOf(job.spec().stdin_rank())};
  std::set<std::string> nodes;
  for (const auto& [node, part] : job.nodes()) nodes.insert(node);
  return nodes;
}

}  // namespace

StdinService::StdinService(rpc::Router& router, Core& core) : core_(core) {
  ServeForJob(
      router, core, rpc::kWriteStdin,
      [this](Core& /*core*/, const v1::WriteStdinRequest& request, const Responder& responder,
             const v1::Job& /*job*/, const Job* live) { Write(request, responder, live); });
}

void StdinService::Write(const v1::WriteStdinRequest& request, const Responder& responder,
                         const Job* job) {
  if (request.data().size() > kMaxWriteBytes) {
    return responder.Fail(absl::InvalidArgumentError("data is longer than 1 MiB"));
  }
  if (job == nullptr || job->spec().has_input())
    return responder.Finish(ResponseOf(request.offset(), /*closed=*/true));
  if (!TakesStdin(job->spec())) {
    return responder.Fail(absl::FailedPreconditionError("no rank of the job takes stdin"));
  }
  if (const auto earlier = pending_.extract(job->id())) {
    earlier.mapped().responder.Fail(absl::AbortedError("another write has taken this one's place"));
  }
  Subscription watch = core_.jobs.Watch(*job, [this, job](const v1::Job& now) {
    if (!IsFinished(now)) return Forward(*job);
    Answer(job->id(), pending_.at(job->id()).request.offset(), /*closed=*/true);
  });
  pending_.emplace(job->id(), Pending{request, responder, std::move(watch)});
  Forward(*job);
}

void StdinService::Forward(const Job& job) {
  Pending& pending = pending_.at(job.id());
  // Also a job that has gone back to the queue, whose next nodes may be others.
  if (!job.launched()) {
    pending.sent = false;
    return;
  }
  if (!std::exchange(pending.sent, true)) pending.awaited = ReadersOf(job);
  std::erase_if(pending.awaited,
                [&](const std::string& node) { return job.nodes().at(node).lost; });
  const v1::WriteStdinRequest& request = pending.request;
  if (pending.awaited.empty())
    return Answer(job.id(), std::max(pending.offset, request.offset()), pending.all_closed);
  wire::SessionResponse order;
  wire::StdinData& data = *order.mutable_stdin_data();
  data.set_nspace(job.summary().nspace());
  data.set_offset(request.offset());
  data.set_data(request.data());
  data.set_close(request.close());
  data.set_until_read(request.until_read() && !job.spec().stdin_to_all());
  if (request.has_terminal()) *data.mutable_terminal() = request.terminal();
  for (const std::string& node : pending.awaited) core_.nodes.Send(node, order);
}

void StdinService::OnTaken(const std::string& node, const wire::StdinTaken& taken) {
  const Job* job = core_.jobs.Find(taken.nspace());
  if (job == nullptr || !job->nodes().contains(node) || !pending_.contains(job->id())) return;
  // No rank has read it, and the job may yet start elsewhere.
  if (job->launch_failure()) return;
  Pending& pending = pending_.at(job->id());
  const v1::WriteStdinRequest& request = pending.request;
  const bool whole = taken.offset() >= request.offset() + request.data().size() && !request.close();
  if (taken.closed() || whole) {
    pending.all_closed = pending.all_closed && taken.closed();
    pending.offset = std::max(pending.offset, taken.offset());
    if (pending.awaited.erase(node) > 0 && pending.awaited.empty())
      Answer(job->id(), pending.offset, pending.all_closed);
  } else if (taken.offset() < request.offset()) {
    pending_.extract(job->id()).mapped().responder.Fail(
        absl::OutOfRangeError(Cat("the input so far ends at offset ", taken.offset())));
  }
}

void StdinService::Answer(JobId id, uint64_t offset, bool closed) {
  pending_.extract(id).mapped().responder.Finish(ResponseOf(offset, closed));
}

}  // namespace muster::controller
