#include "controller/job/job.h"

#include <algorithm>
#include <utility>

#include "common/text.h"
#include "controller/job/outcome.h"
#include "controller/store/store.h"

namespace muster::controller {
namespace {

constexpr absl::Duration kSaveRetryDelay = absl::Seconds(1);
// Most jobs that are short are spared that commit.
constexpr absl::Duration kSaveRunningDelay = absl::Seconds(1);

// Once the outcome is settled, little is left that matters.
bool MattersWhileFinishing(const Event& event) {
  const auto* fired = std::get_if<event::TimerFired>(&event);
  return std::holds_alternative<event::OutcomeSaved>(event) ||
         std::holds_alternative<event::Described>(event) ||
         (fired != nullptr && fired->timer == Timer::kSaveAgain);
}

}  // namespace

bool Job::IsSound(const wire::JobRecord& record) {
  const wire::Layout& layout = record.layout();
  const uint64_t nodes = layout.nodes_size();
  uint64_t placed = 0;
  for (const wire::Layout::Block& block : layout.blocks()) {
    if (block.ranks_each() == 0 || uint64_t{block.first_node()} + block.nodes() > nodes)
      return false;
    placed += uint64_t{block.nodes()} * block.ranks_each();
  }
  const auto is_allocation = [&](int64_t index) { return index < record.allocations_size(); };
  const auto is_node = [&](const wire::Loss& loss) {
    return std::ranges::count(layout.nodes(), loss.node(), &wire::Peer::name) > 0;
  };
  return record.job().id() != 0 && !record.request().apps().empty() &&
         record.job().size() == SizeOf(record.request().apps()) &&
         placed == (nodes == 0 ? 0 : record.job().size()) &&
         record.allocation_of_node_size() == layout.nodes_size() &&
         record.keepers_size() == layout.nodes_size() &&
         record.job().placement_size() == layout.nodes_size() &&
         std::ranges::all_of(record.allocation_of_node(), is_allocation) &&
         std::ranges::all_of(record.losses(), is_node);
}

Job::Job(wire::JobRecord record, v1::JobSpec spec)
    : spec_(std::move(spec)), record_(std::move(record)) {
  IndexNodes();
}

std::vector<Effect> Job::Apply(const Event& event, absl::Time now) {
  if (state_ > State::kFinishing || (finishing() && !MattersWhileFinishing(event))) return {};
  now_ = now;
  std::visit([this](const auto& each) { this->On(each); }, event);
  FollowTransitions();
  return std::exchange(effects_, {});
}

void Job::FollowTransitions() {
  while (true) {
    const auto* next = std::ranges::find_if(kTransitions, [this](const Transition& transition) {
      return transition.from == state_ && Holds(transition.when);
    });
    if (next == kTransitions.end()) return;
    Enter(next->to);
  }
}

bool Job::Holds(Condition condition) const {
  const bool all_gone = AllReached(wire::JobReport::PHASE_DELIVERED);
  // A job whose launch has failed may yet run elsewhere.
  const bool over = all_gone && (has_result() || !launch_failure_);
  switch (condition) {
    case Condition::kStored: return first_save_ && first_save_->ok();
    case Condition::kCannotBeStored: return first_save_ && !first_save_->ok();
    case Condition::kHasNodes: return placed();
    case Condition::kHasNoNodes: return !placed();
    case Condition::kPlacementStored: return placement_stored_ == placements_;
    case Condition::kAllRanksStarted:
      return record_.job().state() == v1::JOB_STATE_RUNNING ||
             (!launch_failure_ && AllReached(wire::JobReport::PHASE_RUNNING));
    case Condition::kHasResult: return has_result();
    case Condition::kLaunchFailedAndAllGone: return launch_failure_ && all_gone;
    case Condition::kOverWithChildren: return over && children_ > 0;
    case Condition::kOver: return over && children_ == 0;
    case Condition::kOutcomeStored: return outcome_stored_;
  }
  return false;
}

void Job::Enter(State state) {
  const State before = std::exchange(state_, state);
  switch (state) {
    case State::kQueued:
      if (before == State::kSubmitted) Emit(effect::Announce{Milestone::kAccepted});
      return;
    case State::kPlaced:
      if (placement_stored_ != placements_) Save({.until_stored = true});
      return;
    case State::kStarting:
      if (const absl::Duration limit = FromProto(spec_.timeout()); limit > absl::ZeroDuration())
        Emit(effect::SetTimer{Timer::kTimeout, FromProto(record_.job().start_time()) + limit});
      // An earlier controller has launched it, and NodeReturned shows whether a node missed that.
      if (placements_ == 0) return;
      Emit(effect::Launch{NodesBefore()});
      Emit(effect::Announce{Milestone::kLaunched});
      return Emit(effect::TellWatchers{});
    case State::kRunning:
      some_rank_started_ = true;
      if (record_.job().state() == v1::JOB_STATE_RUNNING) return;
      record_.mutable_job()->set_state(v1::JOB_STATE_RUNNING);
      Emit(effect::SetTimer{Timer::kSaveRunning, now_ + kSaveRunningDelay});
      Emit(effect::Announce{Milestone::kRunning});
      return Emit(effect::TellWatchers{});
    case State::kLaunchFailed: return Emit(effect::Announce{Milestone::kLaunchFailed});
    case State::kAwaitingChildren:
      SetReserved({});
      return Emit(effect::Announce{Milestone::kAwaitingChildren});
    case State::kFinishing:
      SetReserved({});
      outcome_ = OutcomeOf(*this, now_);
      Emit(effect::CancelTimer{Timer::kSaveAgain});
      Emit(effect::Announce{Milestone::kConcluded});
      return Emit(effect::SaveOutcome{});
    case State::kFinished:
      // Nodes keep a job until now, so that its outcome survives a controller that dies before.
      Emit(effect::Forget{});
      return ForgetOnAllNodes();
    case State::kRefused: GiveUpNodes(); return Emit(effect::Forget{});
    case State::kSubmitted:
    case State::kEnding: return;
  }
}

// Storing.

void Job::Save(effect::Save save) {
  if (state_ == State::kSubmitted) return;
  save.placement = placed() ? placements_ : 0;
  save.losses = record_.losses_size();
  save.last_signal = record_.last_signal();
  Emit(std::move(save));
}

void Job::On(const event::Submit& /*event*/) { Emit(effect::Save{.placement = placements_}); }

void Job::On(const event::Restore& /*event*/) {
  restored_ = true;
  first_save_ = absl::OkStatus();
  signals_stored_ = record_.last_signal();
  for (auto& [node, part] : nodes_) {
    part.signals_sent = record_.last_signal();
    UpdateHolding(node);
  }
  for (const auto& [node, slots] : record_.reserved()) UpdateHolding(node);
  FollowTransitions();
  for (const wire::Loss& loss : record_.losses()) WriteOff(loss);
  AnnounceLosses(record_.losses_size());
}

void Job::On(const event::Saved& event) {
  if (!first_save_) first_save_ = event.status;
  NoteSignalsSaved(event);
  if (event.status.ok()) {
    placement_stored_ = std::max(placement_stored_, event.save.placement);
    return AnnounceLosses(event.save.losses);
  }
  if (!event.save.until_stored) return;
  if (!IsTooLarge(event.status))
    return Emit(effect::SetTimer{Timer::kSaveAgain, now_ + kSaveRetryDelay});
  if (has_result()) return;
  On(event::End{MakeResult(v1::JobResult::CAUSE_INTERNAL, kExitInternal,
                           Cat("the job's record has grown too large: ", event.status.message()))});
}

void Job::On(const event::OutcomeSaved& event) {
  outcome_stored_ = event.status.ok();
  if (!outcome_stored_) Emit(effect::SetTimer{Timer::kSaveAgain, now_ + kSaveRetryDelay});
}

void Job::On(const event::TimerFired& event) {
  switch (event.timer) {
    case Timer::kTimeout: return Emit(effect::Announce{Milestone::kTimedOut});
    case Timer::kSaveRunning: return Save();
    case Timer::kSaveAgain:
      return finishing() ? Emit(effect::SaveOutcome{}) : Save({.until_stored = true});
  }
}

// Resources.

void Job::On(const event::Place& event) {
  const Allocation& allocation = event.allocation;
  ++placements_;
  *record_.mutable_request() = allocation.request;
  *record_.mutable_layout() = allocation.layout;
  record_.mutable_keepers()->Assign(allocation.keepers.begin(), allocation.keepers.end());
  std::map<std::string, int> kinds;
  for (const wire::NodeAllocation& node : allocation.nodes) {
    const auto [kind, is_new] = kinds.try_emplace(node.SerializeAsString(), kinds.size());
    if (is_new) *record_.add_allocations() = node;
    record_.add_allocation_of_node(kind->second);
  }
  IndexNodes();
  v1::Job& summary = *record_.mutable_job();
  summary.set_state(v1::JOB_STATE_STARTING);
  *summary.mutable_start_time() = ToProto(now_);
  for (const wire::Peer& node : record_.layout().nodes()) {
    v1::NodeRanks& ranks = *summary.add_placement();
    ranks.set_node(node.name());
    ranks.set_ranks(map_.RanksOn(nodes_.at(node.name()).id).ToString());
    UpdateHolding(node.name());
  }
}

void Job::On(const event::Requeue& event) {
  *record_.mutable_request() = event.request;
  ForgetOnAllNodes();
  GiveUpNodes();
  Emit(effect::CancelTimer{Timer::kTimeout});
  // A controller that misses this launches the job there again, which does no harm.
  Save();
  Emit(effect::TellWatchers{});
}

void Job::IndexNodes() {
  map_ = MapOf(record_.layout());
  nodes_.clear();
  reached_ = {};
  for (const RankMap::Block& block : map_.blocks()) {
    for (uint32_t node = block.first_node; node < block.first_node + block.nodes; ++node) {
      JobPart& part = nodes_[record_.layout().nodes(static_cast<int>(node)).name()];
      part.id = NodeId{node};
      part.ranks += block.ranks_each;
    }
  }
  NameList names;
  NameList addresses;
  for (const wire::Peer& node : record_.layout().nodes()) {
    names.Append(node.name());
    addresses.Append(node.address());
  }
  node_names_ = ToProto(names);
  node_addresses_ = ToProto(addresses);
}

// Undoes Place, for a job of which no rank has started.
void Job::GiveUpNodes() {
  for (const auto& [node, part] : nodes_) Emit(effect::Hold{node});
  record_.clear_layout();
  record_.clear_allocations();
  record_.clear_allocation_of_node();
  record_.clear_keepers();
  record_.mutable_job()->set_state(v1::JOB_STATE_QUEUED);
  record_.mutable_job()->clear_start_time();
  record_.mutable_job()->clear_placement();
  IndexNodes();
  launch_failure_.reset();
  exited_ = {};
  described_to_.clear();
}

// A rank that has failed gives its share of the slots back, and its CPUs and GPUs.
void Job::UpdateHolding(const std::string& node) {
  Holding holding;
  if (record_.reserved().contains(node)) holding.reserved_slots = record_.reserved().at(node);
  const auto found = nodes_.find(node);
  if (found != nodes_.end() && found->second.phase < wire::JobReport::PHASE_GONE) {
    const JobPart& part = found->second;
    wire::NodeAllocation& held = holding.allocation = AllocationOn(node);
    const uint64_t failed = std::min<uint64_t>(part.failed_ranks, part.ranks);
    held.set_slots(held.slots() - failed * held.slots() / part.ranks);
    failed_.ForEach([&](Rank rank) {
      if (!held.bindings().empty() && map_.NodeOf(rank) == part.id)
        held.mutable_bindings(static_cast<int>(map_.LocalIndexOf(rank)))->Clear();
    });
  }
  Emit(effect::Hold{node, std::move(holding)});
}

void Job::SetReserved(const SlotsByNode& slots) {
  SlotsByNode touched(record_.reserved().begin(), record_.reserved().end());
  touched.insert(slots.begin(), slots.end());
  *record_.mutable_reserved() = {slots.begin(), slots.end()};
  for (const auto& [node, count] : touched) UpdateHolding(node);
}

void Job::On(const event::Reserve& event) {
  SetReserved(event.slots);
  if (!event.request_id.empty()) {
    record_.set_last_allocation_id(event.request_id);
    record_.set_last_allocation(event.answer);
  }
  Save();
}

// Ending.

void Job::On(const event::End& event) {
  NoteSignalRequest(event.request_id);
  ends_with_family_ = ends_with_family_ || event.with_family;
  if (event.on_request) record_.set_ended_on_request(true);
  record_.set_end_signal(event.signal);
  if (!launched()) GiveUpNodes();
  record_.mutable_job()->set_state(v1::JOB_STATE_ENDING);
  if (!has_result()) {
    *record_.mutable_job()->mutable_result() = event.result;
    Emit(effect::TellWatchers{});
    // First, so that the jobs which fail with it are stored as ending when it is.
    Emit(effect::Announce{Milestone::kFailed});
    Save({.until_stored = true});
  }
  Emit(effect::Order{NodesBefore(wire::JobReport::PHASE_DELIVERED), EndOrder()});
}

void Job::On(const event::FailLater& event) {
  if (has_result() || record_.has_deferred_failure()) return;
  *record_.mutable_deferred_failure() = event.failure;
  Save({.until_stored = true});
}

// The caller of a spawn gets a failed launch as an error, and nobody waits for a rank that has
// finalized.
bool Job::shares_failure() const {
  return has_result() && !failed_after_finalize_ &&
         record_.job().result().cause() != v1::JobResult::CAUSE_LAUNCH_FAILED;
}

void Job::On(const event::Connect& event) {
  auto& ids = *record_.mutable_job()->mutable_connected_ids();
  const int before = ids.size();
  for (const JobId other : event.others) {
    ids.erase(std::remove(ids.begin(), ids.end(), Number(other)), ids.end());
    if (event.connected && other != id()) ids.Add(Number(other));
  }
  if (event.save && ids.size() != before) Save();
}

}  // namespace muster::controller
