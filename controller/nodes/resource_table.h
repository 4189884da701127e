// What each node has, and which jobs hold it. This is the only place where slots are counted. It is
// plain data, so that the scheduling policy can be a pure function of it.
#pragma once

#include <map>
#include <string>

#include "common/hardware.h"
#include "common/job_model.h"
#include "muster/internal/v1/records.pb.h"

namespace muster::controller {

// Orders names as people count: n2 comes before n10.
struct NaturalOrder {
  bool operator()(const std::string& a, const std::string& b) const;
};

enum class Availability {
  kOpen,    // It takes new jobs.
  kClosed,  // It is drained, leaving or away.
  kLost,
};

// What one job holds of one node.
struct Holding {
  wire::NodeAllocation allocation;
  uint32_t reserved_slots = 0;  // For jobs that it may spawn.
};

struct NodeResources {
  bool is_open() const { return availability == Availability::kOpen; }
  // The slots that `parent` has reserved are free for its children, and for nobody else.
  uint32_t FreeSlots(JobId parent = {}) const;

  wire::NodeRecord record;
  Availability availability = Availability::kClosed;
  uint32_t cores = 0;
  bool slots_are_cores = false;  // And no CPU quota is lower.

  std::map<JobId, wire::NodeAllocation> allocations;
  std::map<JobId, uint32_t> reservations;
  uint32_t used_slots = 0;  // By both. It is above the node's slots if jobs oversubscribe.
};

class ResourceTable {
 public:
  using Nodes = std::map<std::string, NodeResources, NaturalOrder>;

  // Adds a node, or changes what it has. Jobs keep what they hold.
  void SetNode(const wire::NodeRecord& record);
  void SetAvailability(const std::string& node, Availability availability);
  void RemoveNode(const std::string& node) { nodes_.erase(node); }

  // Replaces what the job holds of the node, if there is such a node. Returns whether slots have
  // come free.
  bool SetHolding(JobId job, const std::string& node, Holding holding);

  const Nodes& all() const { return nodes_; }
  // The node must be there.
  const NodeResources& at(const std::string& node) const { return nodes_.at(node); }

 private:
  Nodes nodes_;
};

}  // namespace muster::controller
