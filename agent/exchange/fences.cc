#include "agent/exchange/fences.h"

#include <algorithm>

#include "common/text.h"

namespace muster::agent {
namespace {

// Past this, idle collectives are dropped. Their ledgers are all that the next fence needs.
constexpr size_t kMaxIdleCollectives = 4096;

// A job can pass its last fence, exit and be released before the fence's result has reached this
// node, where ranks of another job still wait for it.
constexpr absl::Duration kLastResultWait = absl::Seconds(30);

const wire::Signature& SignatureIn(const wire::PeerMessage& message) {
  switch (message.kind_case()) {
    case wire::PeerMessage::kFenceUp: return message.fence_up().signature();
    case wire::PeerMessage::kFenceDown: return message.fence_down().signature();
    case wire::PeerMessage::kFenceCall: return message.fence_call().signature();
    default: return message.fence_broken().signature();
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<Collective>> Fences::Open(Signature signature) {
  std::string key = signature.Key();
  if (const auto found = collectives_.find(key); found != collectives_.end()) {
    return found->second.collective;
  }
  absl::StatusOr<std::unique_ptr<LocalGather>> local = LocalGather::Create(signature);
  if (!local.ok()) return local.status();
  if (collectives_.size() >= kMaxIdleCollectives) {
    std::erase_if(collectives_, [](const auto& held) { return held.second.collective->idle(); });
  }
  auto collective = std::make_shared<Collective>(context_, std::move(signature), *std::move(local));
  collectives_.emplace(std::move(key), Held{collective});
  return collective;
}

void Fences::Enter(const std::shared_ptr<JobData>& job, Rank rank,
                   std::vector<local::Members> members, Arrival arrival) {
  std::vector<std::string> nspaces = Signature::NamespacesOf(members);
  const std::shared_ptr<Waiter> waiter = arrival.waiter;
  const auto enter = [this, job, rank, members = std::move(members),
                      arrival = std::move(arrival)](const JobTable::Jobs& jobs) {
    for (const std::shared_ptr<JobData>& other : jobs) {
      if (other->user() != job->user()) return arrival.waiter->Answer(NoSuchJob(other->nspace()));
    }
    absl::StatusOr<Signature> signature = Signature::Resolve(members, jobs, arrival.label);
    if (!signature.ok()) return arrival.waiter->Answer(signature.status());
    if (!signature->Contains(*job, rank)) {
      return arrival.waiter->Answer(absl::InvalidArgumentError("the caller is not in the fence"));
    }
    const absl::StatusOr<std::shared_ptr<Collective>> collective = Open(*std::move(signature));
    if (!collective.ok()) return arrival.waiter->Answer(collective.status());
    (*collective)->Enter(*job, rank, arrival);
  };
  jobs_.Await(std::move(nspaces), /*patient=*/true, waiter, enter);
}

void Fences::Receive(const wire::Peer& from, wire::PeerMessage message) {
  const wire::Signature signature = SignatureIn(message);
  if (const auto found = collectives_.find(Signature::KeyOf(signature));
      found != collectives_.end()) {
    return Deliver(*std::shared_ptr(found->second.collective), from, message);
  }
  // Whoever needs to hear that a fence is broken hears it again when they take part.
  if (message.has_fence_down() || message.has_fence_broken()) return;

  const std::shared_ptr<Waiter> waiter =
      waits_.Open(peers_, std::nullopt, [this, from, signature](const absl::Status& status) {
        if (!status.ok()) Refuse(from, signature, status);
      });
  if (!waiter) return;
  const std::vector<local::Members> members = Signature::MembersOf(signature);
  const auto deliver =
      [this, from, members, waiter,
       kept = std::make_shared<wire::PeerMessage>(std::move(message))](const JobTable::Jobs& jobs) {
        absl::StatusOr<Signature> resolved =
            Signature::Resolve(members, jobs, SignatureIn(*kept).label());
        const absl::StatusOr<std::shared_ptr<Collective>> collective =
            resolved.ok() ? Open(*std::move(resolved)) : resolved.status();
        waiter->Answer(collective.status());
        if (collective.ok()) Deliver(**collective, from, *kept);
      };
  jobs_.Await(Signature::NamespacesOf(members), /*patient=*/true, waiter, deliver);
}

void Fences::Deliver(Collective& collective, const wire::Peer& from, wire::PeerMessage& message) {
  if (collective.Receive(from.name(), message) || message.has_fence_broken()) return;
  const std::string reason =
      Cat(from.name(), " and ", context_.own_node, " differ in --tree-width");
  Refuse(from, SignatureIn(message), absl::InternalError(reason));
  collective.Break(reason, /*ours=*/true);
}

void Fences::Refuse(const wire::Peer& to, const wire::Signature& signature,
                    const absl::Status& status) {
  wire::PeerMessage message;
  *message.mutable_fence_broken()->mutable_signature() = signature;
  message.mutable_fence_broken()->set_reason(
      ToText(Cat("on ", context_.own_node, ", ", status.message())));
  message.mutable_fence_broken()->set_ours(!absl::IsNotFound(status));
  context_.messenger.Send({to}, message, nullptr).IgnoreError();
}

void Fences::NoteExit(const JobData& job, Rank rank) {
  for (const auto& [key, held] : collectives_) held.collective->NoteExit(job, rank);
}

void Fences::NoteLinkLost(const std::string& node) {
  for (const auto& [key, held] : collectives_) held.collective->NoteLinkLost(node);
}

void Fences::NoteNodesLost() {
  for (const auto& [key, held] : collectives_) held.collective->NoteNodesLost();
}

void Fences::NoteJobRemoved(const JobData& job) {
  for (auto held = collectives_.begin(); held != collectives_.end();) {
    Collective& collective = *held->second.collective;
    const std::vector<Signature::Part>& parts = collective.signature().parts();
    const bool involved =
        std::ranges::any_of(parts, [&](const auto& part) { return part.job.get() == &job; });
    if (involved && (parts.size() == 1 || !collective.committed())) {
      held = collectives_.erase(held);
      continue;
    }
    if (involved && !held->second.removal) {
      held->second.removal = context_.executor.After(
          kLastResultWait, [this, key = held->first] { collectives_.erase(key); });
    }
    ++held;
  }
}

}  // namespace muster::agent
