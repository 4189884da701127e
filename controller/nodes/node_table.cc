#include "controller/nodes/node_table.h"

#include <bit>

#include "common/log.h"
#include "controller/store/keys.h"
#include "controller/store/records.h"

namespace muster::controller {
namespace {

// Silence is counted in ticks and not by the clock, so a controller that was itself held up does
// not take every node for lost.
constexpr int kTicksPerTimeout = 5;
constexpr absl::Duration kLongestTick = absl::Seconds(1);

// Agents beat at every tick, but less often in a cluster so large that more than this would arrive.
constexpr size_t kHeartbeatsPerTick = 512;
constexpr int64_t kMaxTicksPerHeartbeat = 8;

// An agent that has been silent for no longer than this is taken to be alive.
constexpr int kLiveTicks = 2;

// One that has missed more heartbeats than this is away, though its connection may still be open.
constexpr int kAwayHeartbeats = 4;

// The restart of an agent or a controller is over by then, and is not worth a word.
constexpr absl::Duration kOverdueAfter = absl::Seconds(15);

// Pods come and go under new names, and must not pile up.
constexpr absl::Duration kForgetAfter = absl::Hours(1);

// Longer than TCP holds on to a message whose sender has given up.
constexpr absl::Duration kStragglerLimit = absl::Minutes(2);

// What was broken in a pod has gone with it, unlike what is broken on a machine.
void ForgetFaultOfPod(wire::NodeRecord& record) {
  if (record.drain_reason().empty() || !record.admins_reason().empty() ||
      !record.traits().labels().contains(kPoolLabel))
    return;
  record.set_drained(false);
  record.clear_drain_reason();
}

}  // namespace

NodeTable::NodeTable(Executor& executor, Store& store, absl::Duration timeout)
    : executor_(executor),
      store_(store),
      timeout_(timeout),
      tick_(std::min(timeout / kTicksPerTimeout, kLongestTick)) {}

const Node* NodeTable::Find(const std::string& name) const {
  return nodes_.contains(name) ? &nodes_.at(name) : nullptr;
}

Node* NodeTable::FindMutable(const std::string& name) {
  return nodes_.contains(name) ? &nodes_.at(name) : nullptr;
}

v1::Node NodeTable::Describe(const std::string& name) const {
  const Node& node = nodes_.at(name);
  v1::Node described;
  described.set_name(name);
  described.set_state(node.is_up() ? v1::NODE_STATE_UP : v1::NODE_STATE_AWAY);
  if (node.lost) described.set_state(v1::NODE_STATE_LOST);
  described.set_drained(node.is_drained());
  for (const std::string& reason :
       {node.health_complaint, node.record.drain_reason(), node.record.admins_reason()}) {
    if (!reason.empty()) described.set_drain_reason(reason);
  }
  described.set_address(node.record.peer().address());
  const NodeResources& resources = resources_.at(name);
  described.set_slots(node.record.slots());
  described.set_used_slots(resources.used.slots);
  described.set_cores(resources.facts->cores);
  described.set_memory_bytes(resources.total().memory);
  described.set_used_memory_bytes(resources.used.memory);
  described.set_gpus(resources.total().gpus);
  described.set_used_gpus(resources.used.gpus);
  *described.mutable_labels() = node.record.traits().labels();
  *described.mutable_confines() = node.record.traits().confines();
  if (node.certificate_expiry != 0)
    described.mutable_certificate_expiry()->set_seconds(node.certificate_expiry);
  return described;
}

void NodeTable::UpdateAvailability(const Node& node) {
  Availability availability = node.is_drained() ? Availability::kDrained : Availability::kOpen;
  if (!node.is_up()) availability = Availability::kAway;
  resources_.SetAvailability(node.record.peer().name(),
                             node.lost ? Availability::kLost : availability);
}

void NodeTable::NoteChanged(const Node& node) {
  UpdateAvailability(node);
  changed.Notify();
}

void NodeTable::Restore(const wire::NodeRecord& record) {
  Node& node = nodes_[record.peer().name()];
  node.record = record;
  node.lost = record.left();
  resources_.SetNode(record);
  UpdateAvailability(node);
}

void NodeTable::Ensure(const wire::Peer& peer) {
  if (nodes_.contains(peer.name())) return;
  wire::NodeRecord record;
  *record.mutable_peer() = peer;
  Restore(record);
}

absl::Status NodeTable::Register(const wire::Register& request, AgentSession& session) {
  const std::string& name = request.node().name();
  Node& node = nodes_[name];
  if (request.attempt() < node.attempt &&
      request.node().address() == node.record.peer().address() &&
      executor_.Now() < node.registered_at + kStragglerLimit)
    return absl::UnavailableError("the agent has dialled again since");
  const bool same_keeper = node.record.keeper() == request.keeper();
  if (node.is_up() && !same_keeper) {
    const std::string taken =
        Cat("another agent, at ", node.record.peer().address(), ", is registered as '", name, "'");
    // One that has gone quiet may be this agent's own earlier life, and will soon be away.
    return node.silent_ticks <= kLiveTicks ? absl::AlreadyExistsError(taken)
                                           : absl::UnavailableError(taken);
  }
  if (node.session != nullptr) {
    std::exchange(node.session, nullptr)
        ->Dismiss(absl::AbortedError("the agent has dialled again"));
  }

  const std::string before = node.record.SerializeAsString();
  if (node.record.has_peer() && !node.record.left()) returned.Notify();
  if (!same_keeper) ForgetFaultOfPod(node.record);
  node.record.set_left(false);
  *node.record.mutable_peer() = request.node();
  node.record.set_keeper(request.keeper());
  node.record.set_slots(request.slots());
  *node.record.mutable_hardware() = request.hardware();
  *node.record.mutable_traits() = request.traits();
  resources_.SetNode(node.record);
  if (node.record.SerializeAsString() != before) Save(node, LogFailure);
  node.session = &session;
  node.attempt = request.attempt();
  node.registration = ++registrations_;
  node.health_complaint = request.health_complaint();
  node.registered_at = executor_.Now();
  node.ticks_per_heartbeat = 1;
  node.silent_ticks = 0;
  node.silent = false;
  node.lost = false;
  node.leaving = request.leaving();
  UpdateAvailability(node);
  log::Info("node ", name, " is up, with ", Count(request.slots(), "slot"));
  return absl::OkStatus();
}

void NodeTable::Disconnect(const std::string& name) {
  Node& node = nodes_.at(name);
  if (!node.record.left()) log::Warning("node ", name, " is away");
  node.session = nullptr;
  NoteChanged(node);
}

void NodeTable::NoteHeard(const std::string& name) {
  Node& node = nodes_.at(name);
  node.silent_ticks = 0;
  if (!std::exchange(node.silent, false)) return;
  log::Info("node ", name, " is up again");
  NoteChanged(node);
}

void NodeTable::NoteHeartbeat(const std::string& name) {
  const int64_t most = std::min(timeout_ / tick_ / kTicksPerTimeout, kMaxTicksPerHeartbeat);
  const auto wanted = std::bit_ceil((nodes_.size() - 1) / kHeartbeatsPerTick + 1);
  const auto ticks = static_cast<int>(
      std::clamp<int64_t>(static_cast<int64_t>(wanted), 1, std::max<int64_t>(most, 1)));
  if (std::exchange(nodes_.at(name).ticks_per_heartbeat, ticks) == ticks) return;
  wire::SessionResponse order;
  order.set_heartbeat_interval_ms(absl::ToInt64Milliseconds(tick_ * ticks));
  Send(name, order);
}

void NodeTable::DeclareLost(const std::string& name, const std::string& reason) {
  Node* node = FindMutable(name);
  if (node == nullptr || std::exchange(node->lost, true)) return;
  log::Warning("node ", name, " is lost: ", reason);
  if (AgentSession* session = std::exchange(node->session, nullptr))
    session->Dismiss(absl::UnavailableError(Cat("the node was given up: ", reason)));
  lost.Notify(name, reason);
  NoteChanged(*node);
}

void NodeTable::SetHardware(const std::string& name, const wire::Hardware& hardware) {
  Node& node = nodes_.at(name);
  *node.record.mutable_hardware() = hardware;
  resources_.SetNode(node.record);
}

void NodeTable::NoteHealth(const std::string& name, const std::string& complaint) {
  Node& node = nodes_.at(name);
  if (std::exchange(node.health_complaint, complaint) == complaint) return;
  complaint.empty() ? log::Info("node ", name, " is healthy")
                    : log::Warning("node ", name, " is drained: ", complaint);
  NoteChanged(node);
}

void NodeTable::NoteCertificateExpiry(const std::string& name, int64_t seconds) {
  // A time that a Timestamp cannot hold would keep all nodes from being listed as JSON.
  constexpr int64_t kEndOfYear9999 = 253'402'300'799;
  nodes_.at(name).certificate_expiry = std::clamp<int64_t>(seconds, 0, kEndOfYear9999);
}

void NodeTable::NoteLeaving(const std::string& name) {
  log::Info("node ", name, " is leaving");
  nodes_.at(name).leaving = true;
  NoteChanged(nodes_.at(name));
}

void NodeTable::GrantLeave(const std::string& name) {
  log::Info("node ", name, " has left");
  Node& node = nodes_.at(name);
  wire::SessionResponse order;
  order.mutable_leave_granted();
  Send(name, order);
  node.lost = true;
  node.record.set_left(true);
  ForgetFaultOfPod(node.record);
  resources_.SetNode(node.record);
  Save(node, LogFailure);
  NoteChanged(node);
}

void NodeTable::Save(const Node& node, Store::Committed done) {
  store_.Commit({{keys::Node(node.record.peer().name()), node.record.SerializeAsString()}},
                std::move(done));
}

void NodeTable::SetDrained(const std::string& name, bool drained, const std::string& reason,
                           Store::Committed done) {
  Node* node = FindMutable(name);
  if (node == nullptr) return done(absl::NotFoundError(Cat("there is no node named '", name, "'")));
  const wire::NodeRecord before = node->record;
  node->record.set_drained(drained);
  if (!drained || !reason.empty()) node->record.set_admins_reason(reason);
  if (!drained) node->record.clear_drain_reason();
  // The drain is the admin's from now on.
  if (node->record.admins_reason().empty())
    node->record.set_admins_reason(node->record.drain_reason());
  Save(*node, [this, name, before, done = std::move(done)](const absl::Status& status) {
    if (Node* same = FindMutable(name); same != nullptr && !status.ok()) {
      same->record.set_drained(before.drained());
      same->record.set_drain_reason(before.drain_reason());
      same->record.set_admins_reason(before.admins_reason());
      NoteChanged(*same);
    }
    done(status);
  });
  NoteChanged(*node);
}

void NodeTable::DrainFaulty(const std::string& name, const std::string& reason) {
  Node* node = FindMutable(name);
  if (node == nullptr || node->record.drained()) return;
  log::Error("node ", name, " is drained: ", reason);
  node->record.set_drained(true);
  node->record.set_drain_reason(reason);
  Save(*node, LogFailure);
  NoteChanged(*node);
}

void NodeTable::Send(const std::string& name, std::shared_ptr<const std::string> shared,
                     std::string own) {
  const Node* node = Find(name);
  if (node == nullptr || node->session == nullptr) return;
  outbox_.Add([this, name, registration = node->registration, shared = std::move(shared),
               own = std::move(own)] {
    const Node* still = Find(name);
    if (still != nullptr && still->session != nullptr && still->registration == registration)
      still->session->Send(*shared + own);
  });
}

void NodeTable::Tick() {
  ticker_ = executor_.After(tick_, [this] { Tick(); });
  std::vector<std::string> forgotten;
  for (auto& [name, node] : nodes_) {
    const absl::Duration silence = tick_ * ++node.silent_ticks;
    // Slots that are still counted are given back to this entry.
    if (node.lost && node.session == nullptr && silence > kForgetAfter && !node.record.drained() &&
        resources_.at(name).holdings.empty() && (node.record.left() || !is_of_autoscaler(name)))
      forgotten.push_back(name);
    if (node.lost) continue;
    if (silence > timeout_) {
      DeclareLost(name, Cat("its agent has been silent for ", absl::FormatDuration(timeout_)));
    } else if (node.is_up() && node.silent_ticks > kAwayHeartbeats * node.ticks_per_heartbeat) {
      log::Warning("node ", name, " is away: its agent has missed ", kAwayHeartbeats,
                   " heartbeats");
      node.silent = true;
      NoteChanged(node);
    } else if (node.silent_ticks == kOverdueAfter / tick_ * node.ticks_per_heartbeat) {
      overdue.Notify(name, timeout_ - silence);
    }
  }
  for (const std::string& name : forgotten) {
    nodes_.erase(name);
    resources_.RemoveNode(name);
    store_.Commit({{keys::Node(name), std::nullopt}}, LogFailure);
  }
  if (!forgotten.empty()) changed.Notify();
}

}  // namespace muster::controller
