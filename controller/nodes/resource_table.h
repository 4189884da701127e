// What each node has, and which jobs hold it. This is the only place where slots, memory and GPUs
// are counted. It is plain data, so that the scheduling policy can be a pure function of it.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "common/hardware.h"
#include "common/job_model.h"
#include "controller/nodes/by_node_name.h"
#include "muster/internal/v1/records.pb.h"

namespace muster::controller {

// A job stays on nodes that have the same value for this label.
inline constexpr const char* kImageLabel = "image";
// Nodes that have this one are pods of the chart, which are replaced under their old names.
inline constexpr const char* kPoolLabel = "pool";

enum class Availability {
  kOpen,     // It takes new jobs.
  kDrained,  // Or leaving. It still takes the steps of the allocations that it has.
  kAway,
  kLost,
};

struct Amounts {
  Amounts operator+(const Amounts& other) const {
    return {slots + other.slots, memory + other.memory, gpus + other.gpus};
  }
  Amounts operator-(const Amounts& other) const { return *this + other * -1; }
  Amounts operator*(int64_t times) const { return {slots * times, memory * times, gpus * times}; }
  bool operator==(const Amounts&) const = default;

  int64_t slots = 0;
  int64_t memory = 0;  // In bytes.
  int64_t gpus = 0;
};

Amounts AmountsOf(const wire::NodeAllocation& allocation);
// The lesser of each.
Amounts Least(const Amounts& a, const Amounts& b);

// Most nodes of a large job have the same.
using SharedAllocation = std::shared_ptr<const wire::NodeAllocation>;

// What one job holds of one node.
struct Holding {
  SharedAllocation allocation;  // May be null.
  uint32_t reserved_slots = 0;  // For jobs that it may spawn.
  bool has_steps = false;       // It is an allocation's, and steps divide it up.

  std::string user;
  absl::Time since;
  absl::Time until = absl::InfiniteFuture();  // At the latest, by the job's timeout.

  Amounts amounts;  // The table fills this in.
};

// What is true of a node in every table that has it.
struct NodeFacts {
  // Empty if it has no such label.
  const std::string& LabelOf(const std::string& key) const;

  wire::NodeRecord record;
  Availability availability = Availability::kAway;
  uint32_t cores = 0;
  bool slots_are_cores = false;  // And no CPU quota is lower.
  uint64_t hardware_hash = 0;    // Without the identities of its GPUs.
};

struct NodeResources {
  bool is_open() const {
    return facts->availability <= (share ? Availability::kDrained : Availability::kOpen);
  }
  Amounts total() const;
  // The slots that `parent` has reserved are free for its children, and for nobody else.
  uint32_t ReservedFor(JobId parent) const;
  Amounts Free(JobId parent = {}) const;

  std::shared_ptr<NodeFacts> facts;
  // In an allocation's table: all that there is of the node.
  SharedAllocation share;
  Amounts share_amounts;

  std::map<JobId, Holding> holdings;
  Amounts used;  // Its slots are above the node's if jobs oversubscribe.
};

// What one user's jobs hold on all nodes.
struct UserLoad {
  Amounts amounts;
  std::map<JobId, size_t> nodes_of_job;
  int64_t slots_times_since = 0;  // The sum over all holdings, in seconds since 1970.
};

class ResourceTable {
 public:
  using Nodes = ByNodeName<NodeResources>;

  // Adds a node, or changes what it has. Jobs keep what they hold.
  void SetNode(const wire::NodeRecord& record);
  void SetAvailability(const std::string& node, Availability availability);
  void RemoveNode(const std::string& node);

  // Replaces what the job holds of the node, if there is such a node. Returns whether anything has
  // come free.
  bool SetHolding(JobId job, const std::string& node, Holding holding);

  // The smaller table in which an allocation's steps hold what they do, or this one for no id. Null
  // if the allocation holds nothing.
  ResourceTable* Within(JobId allocation);
  const ResourceTable* Within(JobId allocation) const {
    return const_cast<ResourceTable*>(this)->Within(allocation);
  }

  const Nodes& all() const { return nodes_; }
  // The node must be there.
  const NodeResources& at(const std::string& node) const { return nodes_.at(node); }
  const UserLoad& LoadOf(const std::string& user) const;
  // How many nodes have each. An allocation's table has none.
  const std::map<std::string, size_t>& images() const { return images_; }
  // Then a rank takes a slot for each of its cores, wherever it is.
  bool all_slots_are_cores() const { return nodes_with_other_slots_ == 0; }

 private:
  void Count(JobId job, const Holding& holding, int sign, NodeResources& node);
  void Cut(JobId allocation, const std::string& node, const Holding* holding);
  void Uncount(const NodeFacts& facts);

  Nodes nodes_;
  std::map<std::string, UserLoad> loads_;
  std::map<std::string, size_t> images_;
  size_t nodes_with_other_slots_ = 0;
  std::map<JobId, std::unique_ptr<ResourceTable>> allocations_;
};

}  // namespace muster::controller
