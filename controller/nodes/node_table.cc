#include "controller/nodes/node_table.h"

#include <cstring>

#include "common/log.h"
#include "controller/store/keys.h"
#include "controller/store/records.h"

namespace muster::controller {
namespace {

// Silence is counted in ticks and not by the clock, so a controller that was itself held up does
// not take every node for lost.
constexpr int kTicksPerTimeout = 5;
constexpr absl::Duration kLongestTick = absl::Seconds(1);

// An agent that has missed no more heartbeats than this is taken to be alive.
constexpr int kLiveTicks = 2;

// One that has missed more than this is away, though its connection may still be open.
constexpr int kAwayTicks = 4;

// The restart of an agent or a controller is over by then, and is not worth a word.
constexpr absl::Duration kOverdueAfter = absl::Seconds(15);

// Pods come and go under new names, and must not pile up.
constexpr absl::Duration kForgetAfter = absl::Hours(1);

// Longer than TCP holds on to a message whose sender has given up.
constexpr absl::Duration kStragglerLimit = absl::Minutes(2);

}  // namespace

bool NaturalOrder::operator()(const std::string& a, const std::string& b) const {
  const int order = strverscmp(a.c_str(), b.c_str());
  return order != 0 ? order < 0 : a < b;
}

v1::Node Node::Describe() const {
  v1::Node node;
  node.set_name(record.peer().name());
  node.set_state(is_up() ? v1::NODE_STATE_UP : v1::NODE_STATE_AWAY);
  if (lost) node.set_state(v1::NODE_STATE_LOST);
  node.set_drained(record.drained() || leaving);
  node.set_drain_reason(record.drain_reason());
  node.set_address(record.peer().address());
  node.set_slots(record.slots());
  node.set_used_slots(used_slots);
  node.set_cores(cores);
  if (certificate_expiry != 0) node.mutable_certificate_expiry()->set_seconds(certificate_expiry);
  return node;
}

void Node::SetRecord(wire::NodeRecord latest) {
  record = std::move(latest);
  cores = UsableCores(record.hardware());
  slots_are_cores =
      record.slots() == cores && cores == CountObjects(record.hardware(), v1::LEVEL_CORE);
}

NodeTable::NodeTable(Scheduler& scheduler, Store& store, absl::Duration timeout)
    : scheduler_(scheduler),
      store_(store),
      timeout_(timeout),
      tick_(std::min(timeout / kTicksPerTimeout, kLongestTick)) {
  Tick();
}

Node* NodeTable::Find(const std::string& name) {
  const auto found = nodes_.find(name);
  return found == nodes_.end() ? nullptr : &found->second;
}

void NodeTable::Restore(const wire::NodeRecord& record) {
  Node& node = nodes_[record.peer().name()];
  node.SetRecord(record);
  node.lost = record.left();
}

absl::Status NodeTable::Register(const wire::Register& request, AgentSession& session) {
  const std::string& name = request.node().name();
  Node& node = nodes_[name];
  if (request.attempt() < node.attempt &&
      request.node().address() == node.record.peer().address() &&
      scheduler_.Now() < node.registered_at + kStragglerLimit)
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
  wire::NodeRecord record = node.record;
  record.set_left(false);
  *record.mutable_peer() = request.node();
  record.set_keeper(request.keeper());
  record.set_slots(request.slots());
  *record.mutable_hardware() = request.hardware();
  node.SetRecord(std::move(record));
  if (node.record.SerializeAsString() != before) Save(node, LogFailure);
  node.session = &session;
  node.attempt = request.attempt();
  node.registered_at = scheduler_.Now();
  node.silent_ticks = 0;
  node.silent = false;
  node.lost = false;
  node.leaving = request.leaving();
  log::Info("node ", name, " is up, with ", Count(request.slots(), "slot"));
  return absl::OkStatus();
}

void NodeTable::Disconnect(const std::string& name) {
  Node& node = nodes_.at(name);
  if (!node.record.left()) log::Warning("node ", name, " is away");
  node.session = nullptr;
  changed.Notify();
}

void NodeTable::NoteHeard(const std::string& name) {
  Node& node = nodes_.at(name);
  node.silent_ticks = 0;
  if (!std::exchange(node.silent, false)) return;
  log::Info("node ", name, " is up again");
  changed.Notify();
}

void NodeTable::DeclareLost(const std::string& name, const std::string& reason) {
  Node* node = Find(name);
  if (node == nullptr || std::exchange(node->lost, true)) return;
  log::Warning("node ", name, " is lost: ", reason);
  if (AgentSession* session = std::exchange(node->session, nullptr))
    session->Dismiss(absl::UnavailableError(Cat("the node was given up: ", reason)));
  lost.Notify(name, reason);
  changed.Notify();
}

void NodeTable::SetHardware(const std::string& name, const wire::Hardware& hardware) {
  Node& node = nodes_.at(name);
  wire::NodeRecord record = node.record;
  *record.mutable_hardware() = hardware;
  node.SetRecord(std::move(record));
}

void NodeTable::SayFarewell(const std::string& name) {
  log::Info("node ", name, " has left");
  Node& node = nodes_.at(name);
  wire::SessionResponse order;
  order.mutable_farewell();
  Send(name, order);
  node.lost = true;
  node.record.set_left(true);
  Save(node, LogFailure);
  changed.Notify();
}

void NodeTable::Save(const Node& node, Store::Committed done) {
  store_.Commit({{keys::Node(node.record.peer().name()), node.record.SerializeAsString()}},
                std::move(done));
}

void NodeTable::SetDrained(const std::string& name, bool drained, Store::Committed done) {
  Node* node = Find(name);
  if (node == nullptr) return done(absl::NotFoundError(Cat("there is no node named '", name, "'")));
  const bool before = node->record.drained();
  const std::string reason = node->record.drain_reason();
  node->record.set_drained(drained);
  if (!drained) node->record.clear_drain_reason();
  Save(*node, [this, name, before, reason, done = std::move(done)](const absl::Status& status) {
    if (Node* same = Find(name); same != nullptr && !status.ok()) {
      same->record.set_drained(before);
      same->record.set_drain_reason(reason);
      changed.Notify();
    }
    done(status);
  });
  changed.Notify();
}

void NodeTable::DrainFaulty(const std::string& name, const std::string& reason) {
  Node* node = Find(name);
  if (node == nullptr || node->record.drained()) return;
  log::Error("node ", name, " is drained: ", reason);
  node->record.set_drained(true);
  node->record.set_drain_reason(reason);
  Save(*node, LogFailure);
  changed.Notify();
}

void NodeTable::Send(const std::string& name, const wire::SessionResponse& order) {
  const Node* node = Find(name);
  if (node != nullptr && node->session != nullptr) node->session->Send(order);
}

void NodeTable::Tick() {
  ticker_ = scheduler_.After(tick_, [this] { Tick(); });
  std::vector<std::string> forgotten;
  for (auto& [name, node] : nodes_) {
    const absl::Duration silence = tick_ * ++node.silent_ticks;
    // Slots that are still counted are given back to this entry.
    if (node.lost && node.session == nullptr && silence > kForgetAfter && !node.record.drained() &&
        node.used_slots == 0)
      forgotten.push_back(name);
    if (node.lost) continue;
    if (silence > timeout_) {
      DeclareLost(name, Cat("its agent has been silent for ", absl::FormatDuration(timeout_)));
    } else if (node.is_up() && node.silent_ticks > kAwayTicks) {
      log::Warning("node ", name, " is away: its agent has missed ", kAwayTicks, " heartbeats");
      node.silent = true;
      changed.Notify();
    } else if (node.silent_ticks == kOverdueAfter / tick_) {
      overdue.Notify(name, timeout_ - silence);
    }
  }
  for (const std::string& name : forgotten) {
    nodes_.erase(name);
    store_.Commit({{keys::Node(name), std::nullopt}}, LogFailure);
  }
  if (!forgotten.empty()) changed.Notify();
}

}  // namespace muster::controller
