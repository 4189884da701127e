// The nodes: which there are, whether their agents are alive, and how full they are.
#pragma once

#include <absl/status/status.h>

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "common/hardware.h"
#include "common/job_model.h"
#include "common/observers.h"
#include "common/scheduler.h"
#include "controller/placement/admission.h"
#include "controller/store/store.h"
#include "muster/internal/v1/control.pb.h"
#include "muster/internal/v1/records.pb.h"
#include "muster/v1/nodes.pb.h"

namespace muster::controller {

// The controller's end of an agent's session.
class AgentSession {
 public:
  virtual void Send(const wire::SessionResponse& order) = 0;
  // Ends the session without telling the table.
  virtual void Dismiss(const absl::Status& why) = 0;

 protected:
  ~AgentSession() = default;
};

struct Node {
  bool is_up() const { return session != nullptr && !silent; }
  bool is_open() const { return is_up() && !record.drained() && !leaving; }
  // One that has left counts as lost, for queued jobs to wait for, but is no news to anyone.
  bool is_listed() const { return !record.left() || record.drained(); }
  uint32_t free_slots() const {
    return record.slots() - std::min(record.slots(), used_slots + withheld_slots);
  }
  v1::Node Describe() const;
  void SetRecord(wire::NodeRecord latest);

  wire::NodeRecord record;
  uint32_t cores = 0;
  bool slots_are_cores = false;             // And no quota is lower.
  std::map<JobId, wire::Seating> seatings;  // Of the jobs that hold CPUs or GPUs.
  uint32_t used_slots = 0;                  // Above the slots if jobs oversubscribe.
  uint32_t withheld_slots = 0;  // For jobs that wait, while the queue tries those behind them.
  AgentSession* session = nullptr;
  uint64_t attempt = 0;  // Of the last Register.
  absl::Time registered_at;
  int64_t certificate_expiry = 0;  // As its agent last said.
  int silent_ticks = 0;
  bool silent = false;  // It has missed a few heartbeats.
  bool lost = false;
  bool leaving = false;
};

// Orders names as people count: n2 comes before n10.
struct NaturalOrder {
  bool operator()(const std::string& a, const std::string& b) const;
};

class NodeTable {
 public:
  using Nodes = std::map<std::string, Node, NaturalOrder>;

  // A node is lost when its agent has been silent for `timeout`.
  NodeTable(Scheduler& scheduler, Store& store, absl::Duration timeout);

  // The node is away until its agent returns.
  void Restore(const wire::NodeRecord& record);

  // For a node that a stored job is on, whether or not its own record was stored.
  Node& Ensure(const wire::Peer& peer) {
    Node& node = nodes_[peer.name()];
    if (!node.record.has_peer()) *node.record.mutable_peer() = peer;
    return node;
  }

  // ALREADY_EXISTS if another live agent has that name. `session` must call Disconnect before it
  // goes.
  absl::Status Register(const wire::Register& request, AgentSession& session);
  void Disconnect(const std::string& name);
  void SetHardware(const std::string& name, const wire::Hardware& hardware);
  void NoteHeard(const std::string& name);

  // Loses a node without waiting for the timeout, because its ranks are known to be gone. `reason`
  // follows "node n1 was lost: ". It does nothing for a node that is unknown or lost already.
  void DeclareLost(const std::string& name, const std::string& reason);

  // For a node that is leaving, and has no job.
  void SayFarewell(const std::string& name);

  void SetDrained(const std::string& name, bool drained, Store::Committed done);
  // Drains a node that cannot start jobs.
  void DrainFaulty(const std::string& name, const std::string& reason);

  // Dropped if the agent is away: the next Register shows what it has missed.
  void Send(const std::string& name, const wire::SessionResponse& order);

  // Null if there is none.
  Node* Find(const std::string& name);
  const Nodes& all() const { return nodes_; }

  absl::Duration heartbeat_interval() const { return tick_; }

  // All that ran on the node is gone, for the reason given.
  Observers<const std::string& /*name*/, const std::string& /*reason*/> lost;
  // It has been silent for longer than a restart takes, and has that much time left.
  Observers<const std::string& /*name*/, absl::Duration /*left*/> overdue;
  Observers<const wire::Peer&> registered;
  // A node that was up before is so again.
  Observers<> returned;
  // Nodes were drained, resumed or lost, have left, or have fallen silent or spoken again.
  Observers<> changed;

 private:
  void Tick();
  void Save(const Node& node, Store::Committed done);

  Scheduler& scheduler_;
  Store& store_;
  const absl::Duration timeout_;
  const absl::Duration tick_;
  Nodes nodes_;
  Subscription ticker_;
};

}  // namespace muster::controller
