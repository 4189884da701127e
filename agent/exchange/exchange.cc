#include "agent/exchange/exchange.h"

namespace muster::agent {

Exchange::Exchange(ExchangeContext context, std::function<void(const std::string&)> ask_controller,
                   WaitTable::Limits limits)
    : context_(std::move(context)),
      waits_(context_.executor, limits),
      jobs_(context_.executor, std::move(ask_controller)),
      fences_(context_, jobs_, waits_),
      modex_(context_, jobs_, waits_) {}

absl::Status Exchange::Commit(JobData& job, Rank rank, std::span<const local::Entry> entries) {
  absl::Status status;
  for (const local::Entry& entry : entries) {
    const bool known = entry.scope >= Scope::kLocal && entry.scope <= Scope::kShared;
    status = known ? job.segment().Append(entry.scope, rank, entry.key, entry.value)
                   : absl::InvalidArgumentError("the scope is unknown");
    if (!status.ok()) break;
  }
  modex_.NoteProgress(job, rank);
  return status;
}

void Exchange::NoteInit(JobData& job, Rank rank, Protocol protocol) {
  RankState state = job.StateOf(rank);
  state.joined = true;
  state.open_protocols |= static_cast<uint8_t>(protocol);
  job.SetState(rank, state);
}

void Exchange::NoteFinalize(JobData& job, Rank rank, Protocol protocol) {
  RankState state = job.StateOf(rank);
  state.open_protocols &= ~static_cast<uint8_t>(protocol);
  job.SetState(rank, state);
  modex_.NoteProgress(job, rank);
}

void Exchange::NoteExit(JobData& job, Rank rank) {
  RankState state = job.StateOf(rank);
  state.exited = true;
  job.SetState(rank, state);
  modex_.NoteProgress(job, rank);
  fences_.NoteExit(job, rank);
}

void Exchange::RemoveJob(const std::string& nspace) {
  const std::shared_ptr<JobData> job = jobs_.Find(nspace);
  if (!job) return;
  jobs_.Remove(nspace);
  fences_.NoteJobRemoved(*job);
  modex_.NoteJobRemoved(*job);
}

void Exchange::NoteLinkLost(const std::string& node) {
  fences_.NoteLinkLost(node);
  modex_.NoteLinkLost(node);
}

void Exchange::NoteNodesLost(const wire::NodesLost& news) {
  const std::shared_ptr<JobData> job = jobs_.Find(news.nspace());
  if (!job || !job->NoteLost(news.nodes())) return;
  fences_.NoteNodesLost();
  modex_.NoteNodesLost(*job);
}

void Exchange::Receive(const wire::Peer& from, wire::PeerMessage message) {
  switch (message.kind_case()) {
    case wire::PeerMessage::kFetch: return modex_.Receive(from, message.fetch());
    case wire::PeerMessage::kFetched: return modex_.Receive(message.fetched());
    case wire::PeerMessage::kFenceUp:
    case wire::PeerMessage::kFenceDown:
    case wire::PeerMessage::kFenceCall:
    case wire::PeerMessage::kFenceBroken: return fences_.Receive(from, std::move(message));
    default: return;  // From a newer agent.
  }
}

}  // namespace muster::agent
