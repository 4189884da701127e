#include "agent/exchange/collective.h"

#include <algorithm>

#include "agent/exchange/roster.h"
#include "agent/relay/tree.h"
#include "common/check.h"
#include "common/text.h"

namespace muster::agent {
namespace {

// Most fences are over long before this, and so never cost a FenceCall.
constexpr absl::Duration kChaseInterval = absl::Milliseconds(500);

// A send fails at once if the peer's agent is down, and after the dial timeout if it is cut off.
// This many tries take six minutes or more. That outlasts a keeper's usual grace, and the node
// timeout, which names the cause better.
constexpr int kMaxSendFailures = 720;

void Merge(wire::Gathered& from, wire::Gathered& into) {
  for (wire::RankData& data : *from.mutable_data()) *into.add_data() = std::move(data);
  into.set_partial(into.partial() || from.partial());
  into.set_withheld(into.withheld() || from.withheld());
  into.set_owed(into.owed() || from.owed());
}

void Fill(auto& step, const Signature& signature, uint64_t number, wire::Gathered&& gathered) {
  *step.mutable_signature() = signature.ToWire();
  step.set_number(number);
  *step.mutable_gathered() = std::move(gathered);
}

absl::Status FenceFailed(const std::string& reason, bool ours = false) {
  return {ours ? absl::StatusCode::kAborted : absl::StatusCode::kUnavailable,
          Cat("a fence cannot complete: ", reason)};
}

}  // namespace

Collective::Collective(const ExchangeContext& context, Signature signature,
                       std::unique_ptr<LocalGather> local)
    : context_(context), signature_(std::move(signature)), local_(std::move(local)) {
  Plant();
}

bool Collective::Plant() {
  const Roster nodes(signature_);
  if (const uint64_t hash = nodes.Hash(); std::exchange(tree_, hash) == hash) return false;

  neighbours_.clear();
  const std::optional<size_t> own = nodes.Find(context_.own_node);
  MUSTER_CHECK(own.has_value());
  const Tree tree(nodes.size(), context_.options.tree_width);
  for (const size_t child : tree.ChildrenOf(*own)) neighbours_.push_back({nodes[child]});
  has_parent_ = *own != Tree::kRoot;
  if (has_parent_) neighbours_.push_back({nodes[tree.ParentOf(*own)]});
  return true;
}

void Collective::NoteNodesLost() {
  if (!Plant()) return;
  gathered_ = {};
  up_.reset();
  children_arrived_ = 0;
  // What a neighbour has sent along the new tree before we knew of it was dropped.
  for (Neighbour& neighbour : neighbours_) neighbour.unsure = true;
  ChaseLater();
  Advance();
}

Collective::~Collective() { local_->FailAll(FenceFailed("one of its jobs has ended")); }

Collective::Neighbour* Collective::FindNeighbour(const std::string& node) {
  const auto found = std::ranges::find_if(
      neighbours_, [&](const Neighbour& neighbour) { return neighbour.peer.name() == node; });
  return found == neighbours_.end() ? nullptr : &*found;
}

void Collective::Enter(const JobData& job, Rank rank, Arrival arrival) {
  if (!local_->any_entered()) begun_at_ = context_.executor.Now();
  local_->Enter(job, rank, std::move(arrival));
  if (broken_) return local_->FailAll(FenceFailed(*broken_, broken_by_us_));
  Advance();
}

void Collective::NoteExit(const JobData& job, Rank rank) {
  local_->NoteExit(job, rank);
  Advance();
}

bool Collective::Receive(const std::string& from, wire::PeerMessage& message) {
  // One of the two has yet to hear of a lost node, or the sender is that node.
  if (message.has_fence_broken() ? !Roster(signature_).Find(from) : message.tree() != tree_)
    return true;
  Neighbour* neighbour = FindNeighbour(from);
  if (neighbour == nullptr) return false;
  if (message.has_fence_broken()) {
    Break(message.fence_broken().reason(), message.fence_broken().ours(), from);
  } else if (message.has_fence_up() && !IsParent(*neighbour)) {
    OnUp(*neighbour, *message.mutable_fence_up());
  } else if (message.has_fence_call() && IsParent(*neighbour)) {
    OnCall(*neighbour, message.fence_call());
  } else if (message.has_fence_down() && IsParent(*neighbour)) {
    OnDown(*neighbour, *message.mutable_fence_down());
  }
  Advance();
  return true;
}

void Collective::OnUp(Neighbour& child, wire::FenceUp& up) {
  if (up.number() + 1 == local_->number()) {
    Send(child, Down(up.number(), Recall()));
  } else if (broken_) {
    SendBroken(child);
  } else if (up.number() == local_->number() && !std::exchange(child.arrived, true)) {
    Merge(*up.mutable_gathered(), gathered_);
    ++children_arrived_;
  }
}

void Collective::OnCall(Neighbour& parent, const wire::FenceCall& call) {
  if (call.number() + 1 == local_->number()) return Send(parent, Up(call.number(), Recall()));
  if (broken_) return SendBroken(parent);
  if (call.again() && up_) Send(parent, *up_);
  if (call.waiting()) called_for_ = std::max(called_for_, call.number() + 1);
}

void Collective::OnDown(Neighbour& parent, wire::FenceDown& down) {
  if (!up_) return;
  if (down.number() == local_->number()) return Complete(*down.mutable_gathered());
  Send(parent, *up_);  // The parent was a fence behind, and may have dropped it.
}

void Collective::Advance() {
  while (!broken_ && !idle() && !up_) {
    if (const LocalGather::Participant* deserter = local_->Deserter()) {
      const bool ends_job = context_.on_desertion(*deserter->job, deserter->rank);
      // Ranks that saw the fence fail might exit first, and be blamed.
      if (ends_job && signature_.parts().size() == 1) return;
      return Break(Cat("rank ", deserter->rank, " of job ", Number(deserter->job->info().id),
                       " on ", context_.own_node, " has exited"),
                   /*ours=*/false);
    }
    if (children_arrived_ < child_count()) return ChaseLater();
    if (!local_->all_entered()) return;
    Report();
  }
}

void Collective::Report() {
  local_->Seal();
  if (signature_.spans_nodes())
    local_->Contribute(signature_.size() < context_.options.modex_cutoff, gathered_);
  wire::Gathered gathered = std::exchange(gathered_, {});
  if (!has_parent_) return Complete(gathered);
  up_ = Up(local_->number(), std::move(gathered));
  Send(neighbours_.back(), *up_);
}

// No child may be past a fence that the ledger here is not, so that comes first.
void Collective::Complete(wire::Gathered& gathered) {
  const uint64_t number = local_->number();
  const absl::Status status = signature_.spans_nodes() ? Absorb(gathered) : absl::OkStatus();
  const std::vector<std::shared_ptr<Waiter>> released = local_->Release(gathered);
  up_.reset();
  children_arrived_ = 0;
  if (child_count() > 0) {
    const wire::PeerMessage down = Down(number, std::move(gathered));
    for (size_t child = 0; child < child_count(); ++child) {
      neighbours_[child].arrived = neighbours_[child].called = false;
      Send(neighbours_[child], down);
    }
  }
  for (const std::shared_ptr<Waiter>& waiter : released) waiter->Answer(status);
  const absl::Time now = context_.executor.Now();
  const absl::Duration taken = now - std::exchange(begun_at_, now);
  if (context_.on_fence && !released.empty()) context_.on_fence(taken);
}

// It has all that the last fence carried, and may have more.
wire::Gathered Collective::Recall() {
  wire::Gathered gathered = local_->LastResult();
  for (uint32_t index = 0; index < signature_.parts().size(); ++index) {
    const Signature::Part& part = signature_.parts()[index];
    part.ranks.ForEach([&](Rank rank) {
      if (part.job->VersionOf(rank) == 0) return;
      wire::RankData& data = *gathered.add_data();
      data.set_part(index);
      part.job->Export(rank, /*since_version=*/0, data);
    });
  }
  return gathered;
}

wire::PeerMessage Collective::Up(uint64_t number, wire::Gathered gathered) const {
  wire::PeerMessage message;
  message.set_tree(tree_);
  Fill(*message.mutable_fence_up(), signature_, number, std::move(gathered));
  return message;
}

wire::PeerMessage Collective::Down(uint64_t number, wire::Gathered gathered) const {
  wire::PeerMessage message;
  message.set_tree(tree_);
  Fill(*message.mutable_fence_down(), signature_, number, std::move(gathered));
  return message;
}

absl::Status Collective::Absorb(const wire::Gathered& gathered) {
  const std::vector<Signature::Part>& parts = signature_.parts();
  for (const wire::RankData& data : gathered.data()) {
    if (data.part() < parts.size()) MUSTER_RETURN_IF_ERROR(parts[data.part()].job->Import(data));
  }
  for (const Signature::Part& part : parts) {
    SegmentWriter& segment = part.job->segment();
    if (gathered.owed()) segment.mutable_header().collection_owed = 1;
    if (gathered.withheld()) ++segment.mutable_header().epoch;
    if (gathered.partial()) continue;
    const uint64_t epoch = segment.header().epoch;
    part.ranks.ForEach(
        [&](Rank rank) { segment.EntryOf(rank).epoch.store(epoch, std::memory_order_release); });
  }
  return absl::OkStatus();
}

void Collective::Break(const std::string& reason, bool ours, const std::string& told_by) {
  if (broken_) return;
  broken_ = reason;
  broken_by_us_ = ours;
  gathered_ = {};
  up_.reset();
  children_arrived_ = 0;
  called_for_ = 0;
  for (Neighbour& neighbour : neighbours_) {
    if (neighbour.peer.name() != told_by) SendBroken(neighbour);
  }
  local_->FailAll(FenceFailed(reason, ours));
}

void Collective::SendBroken(Neighbour& to) {
  wire::PeerMessage message;
  *message.mutable_fence_broken()->mutable_signature() = signature_.ToWire();
  message.mutable_fence_broken()->set_reason(*broken_);
  message.mutable_fence_broken()->set_ours(broken_by_us_);
  Send(to, message);
}

void Collective::Send(Neighbour& to, const wire::PeerMessage& message) {
  const std::function<void(const absl::Status&)> sent =
      lifetime_.Guard(std::bind_front(&Collective::OnSent, this, to.peer.name()));
  const absl::Status refusal = context_.messenger.Send({to.peer}, message, sent);
  if (refusal.ok()) return;
  to.failures = kMaxSendFailures;  // Another try would be refused too.
  context_.executor.Post([sent, refusal] { sent(refusal); });
}

void Collective::OnSent(const std::string& node, const absl::Status& status) {
  if (FindNeighbour(node) == nullptr) return;
  Neighbour& to = *FindNeighbour(node);
  if (status.ok()) {
    to.failures = 0;
  } else if (++to.failures < kMaxSendFailures) {
    NoteLinkLost(to.peer.name());
  } else {
    Break(Cat(context_.own_node, " cannot send to ", to.peer.name(), " at ", to.peer.address(),
              ": ", ToText(Cat(status.message()))),
          /*ours=*/true);
  }
}

void Collective::NoteLinkLost(const std::string& node) {
  Neighbour* neighbour = FindNeighbour(node);
  if (neighbour == nullptr) return;
  neighbour->unsure = true;
  ChaseLater();
}

void Collective::ChaseLater() {
  if (!chase_) chase_ = context_.executor.After(kChaseInterval, [this] { Chase(); });
}

void Collective::Chase() {
  chase_.reset();
  for (Neighbour& neighbour : neighbours_) {
    const bool unsure = std::exchange(neighbour.unsure, false);
    if (broken_) {
      if (unsure) SendBroken(neighbour);
    } else if (IsParent(neighbour)) {
      if (unsure && up_) Send(neighbour, *up_);
    } else if (!neighbour.arrived && (unsure || (!idle() && !neighbour.called))) {
      neighbour.called = !idle();
      wire::PeerMessage message;
      message.set_tree(tree_);
      wire::FenceCall& call = *message.mutable_fence_call();
      *call.mutable_signature() = signature_.ToWire();
      call.set_number(local_->number());
      call.set_waiting(!idle());
      call.set_again(unsure);
      Send(neighbour, message);
    }
  }
}

}  // namespace muster::agent
