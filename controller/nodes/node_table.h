// The nodes: which there are, and whether their agents are alive. It keeps the table of resources
// up to date with that.
#pragma once

#include <absl/status/status.h>

#include <string>

#include "common/executor.h"
#include "common/job_model.h"
#include "common/observers.h"
#include "controller/nodes/outbox.h"
#include "controller/nodes/resource_table.h"
#include "controller/store/store.h"
#include "muster/internal/v1/control.pb.h"
#include "muster/internal/v1/records.pb.h"
#include "muster/v1/nodes.pb.h"

namespace muster::controller {

// The controller's end of an agent's session.
class AgentSession {
 public:
  // A serialized SessionResponse.
  virtual void Send(std::string order) = 0;
  // Ends the session without telling the table.
  virtual void Dismiss(const absl::Status& why) = 0;

 protected:
  ~AgentSession() = default;
};

struct Node {
  bool is_up() const { return session != nullptr && !silent; }
  bool is_drained() const { return record.drained() || leaving || !health_complaint.empty(); }
  bool is_open() const { return is_up() && !is_drained(); }
  // One that has left counts as lost, for queued jobs to wait for, but is no news to anyone.
  bool is_listed() const { return !record.left() || record.drained(); }

  wire::NodeRecord record;
  AgentSession* session = nullptr;
  uint64_t attempt = 0;       // Of the last Register.
  uint64_t registration = 0;  // Counts those of all nodes.
  std::string health_complaint;
  absl::Time registered_at;
  int64_t certificate_expiry = 0;  // As its agent last said.
  int ticks_per_heartbeat = 1;
  int silent_ticks = 0;
  bool silent = false;  // It has missed a few heartbeats.
  bool lost = false;
  bool leaving = false;
};

class NodeTable {
 public:
  using Nodes = ByNodeName<Node>;

  // A node is lost when its agent has been silent for `timeout`.
  NodeTable(Executor& executor, Store& store, absl::Duration timeout);

  // Silence counts from now on. That must not be before agents can register.
  void StartCountingSilence() { Tick(); }

  // The node is away until its agent returns.
  void Restore(const wire::NodeRecord& record);

  // For a node that a stored job is on, whether or not its own record was stored.
  void Ensure(const wire::Peer& peer);

  // ALREADY_EXISTS if another live agent has that name. `session` must call Disconnect before it
  // goes.
  absl::Status Register(const wire::Register& request, AgentSession& session);
  void Disconnect(const std::string& name);
  void SetHardware(const std::string& name, const wire::Hardware& hardware);
  void NoteHeard(const std::string& name);
  // Answers with another interval if the cluster has grown or shrunk.
  void NoteHeartbeat(const std::string& name);
  void NoteHealth(const std::string& name, const std::string& complaint);
  void NoteCertificateExpiry(const std::string& name, int64_t seconds);

  // Loses a node without waiting for the timeout, because its ranks are known to be gone. `reason`
  // follows "node n1 was lost: ". It does nothing for a node that is unknown or lost already.
  void DeclareLost(const std::string& name, const std::string& reason);

  // A node that is leaving gets no new job. It is let go when it has none left.
  void NoteLeaving(const std::string& name);
  void GrantLeave(const std::string& name);

  void SetDrained(const std::string& name, bool drained, const std::string& reason,
                  Store::Committed done);
  // Drains a node that cannot start jobs.
  void DrainFaulty(const std::string& name, const std::string& reason);

  // Dropped if the agent is away: the next Register shows what it has missed.
  void Send(const std::string& name, const wire::SessionResponse& order) {
    Send(name, std::make_shared<const std::string>(order.SerializeAsString()));
  }
  // Messages that follow each other are read as one, so what many nodes get is serialized once.
  void Send(const std::string& name, std::shared_ptr<const std::string> shared,
            std::string own = "");

  // Null if there is none.
  const Node* Find(const std::string& name) const;
  const Nodes& all() const { return nodes_; }
  // The node must be there.
  v1::Node Describe(const std::string& name) const;

  ResourceTable& resources() { return resources_; }
  const ResourceTable& resources() const { return resources_; }

  // Of an agent that has just registered.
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

  // Such a node is not forgotten unless it has left, for its pool must grow past it.
  std::function<bool(const std::string& name)> is_of_autoscaler = [](const std::string&) {
    return false;
  };

 private:
  Node* FindMutable(const std::string& name);
  void UpdateAvailability(const Node& node);
  void NoteChanged(const Node& node);
  void Tick();
  void Save(const Node& node, Store::Committed done);

  Executor& executor_;
  Store& store_;
  const absl::Duration timeout_;
  const absl::Duration tick_;
  Nodes nodes_;
  ResourceTable resources_;
  uint64_t registrations_ = 0;
  Outbox outbox_{executor_};
  Subscription ticker_;
};

}  // namespace muster::controller
