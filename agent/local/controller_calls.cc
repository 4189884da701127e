#include "agent/local/controller_calls.h"

#include "common/rpc/daemon_methods.h"
#include "common/rpc/typed.h"

namespace muster::agent {

void ControllerCalls::Ask(const JobData& job, Rank rank, const std::string& id,
                          wire::AskRequest request, const std::shared_ptr<Waiter>& waiter,
                          Then then) {
  if (!waiter) return;
  request.set_nspace(job.nspace());
  request.set_rank(rank);
  request.set_request_id(Cat(rank, "/", id));
  if (request.ByteSizeLong() > rpc::kMaxMessageBytes) {
    return waiter->Answer(absl::InvalidArgumentError("the request is larger than 16 MiB"));
  }
  waiter->OnGivenUp([this, raw = waiter.get()] { calls_.erase(raw); });
  Send(calls_[waiter.get()] = {std::move(request), waiter, std::move(then)});
}

void ControllerCalls::Send(Call& call) {
  static constexpr absl::Duration kAskAgainAfter = absl::Milliseconds(250);
  const rpc::Method<wire::AskRequest, wire::AskResponse> method{rpc::kAskPath};
  call.stream = rpc::Call(channel_(), method, call.request, [this, &call](const auto& response) {
    if (absl::IsUnavailable(response.status()) || absl::IsCancelled(response.status())) {
      call.retry = executor_.After(kAskAgainAfter, [this, &call] { Send(call); });
      return;
    }
    const Call over = std::move(calls_.extract(call.waiter.get()).mapped());
    over.waiter->OnGivenUp(nullptr);
    return response.ok() ? over.then(*response) : over.waiter->Answer(response.status());
  });
}

}  // namespace muster::agent
