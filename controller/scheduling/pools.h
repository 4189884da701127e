// Pools that an autoscaler grows and shrinks. The controller starts no node itself. It lets a job
// wait for nodes that could come, and says how many each pool should have.
//
// Both answers come from the usual placement, on a table in which every pool has all its nodes.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "controller/scheduling/fit.h"
#include "controller/scheduling/rules.h"

namespace muster::controller {

// As in a StatefulSet, its nodes are named GROUP-0, GROUP-1 and so on, and the highest go first.
struct Pool {
  // The value of --pool, whose format is in docs/reference.md.
  static absl::StatusOr<Pool> Parse(const std::string& text);

  std::string name;   // Its nodes' label `pool`.
  std::string group;  // What the autoscaler scales.
  uint32_t max_nodes = 0;
  // What a node is expected to have, while there is none to look at.
  uint32_t slots = 0;
  uint32_t gpus = 0;
  uint64_t memory_bytes = uint64_t{1} << 50;  // Unless it is known, more than any job asks for.
  std::map<std::string, std::string> labels;
};

class Pools {
 public:
  // A job that waits for nothing but resources.
  struct Waiting {
    const QueuedJob* job;
    uint32_t copies = 1;  // Of an array: the tasks that may start.
  };

  Pools(std::vector<Pool> pools, const ResourceTable& resources, const PlacementDefaults& defaults)
      : pools_(std::move(pools)), resources_(resources), defaults_(defaults) {}

  const std::vector<Pool>& all() const { return pools_; }
  bool Has(const std::string& node) const { return PoolOf(node) != nullptr; }
  void NoteNodesChanged();

  // Why the job could not run even if every pool had all its nodes.
  absl::Status CheckFit(const QueuedJob& job);
  // For a job that gives no size and finds no node: what fills the hosts that it names, or else one
  // node of the first pool that suits it.
  std::optional<uint64_t> NaturalSize(const QueuedJob& job) const;
  // For each pool: enough to keep every node that has a job, and to start those that wait.
  std::vector<uint32_t> CountWantedNodes(const std::vector<Waiting>& waiting,
                                         const Rules& rules) const;

 private:
  // Nodes that are lost or have an old image are due to be replaced under their names. But a pod
  // stays while its machine is down, and an upgrade waits for long jobs.
  enum class Replacements { kCome, kAreStuck };

  ResourceTable Grown(Replacements replacements = Replacements::kCome) const;
  // Null if it has that image, or is of no pool that names one.
  const std::string* NextImageOf(const std::string& node, const NodeFacts& facts) const;
  const Pool* PoolOf(const std::string& node) const;
  std::vector<uint32_t> CountOn(ResourceTable table, const std::vector<Waiting>& waiting,
                                const Rules& rules) const;

  const std::vector<Pool> pools_;
  const ResourceTable& resources_;
  const PlacementDefaults& defaults_;
  // For CheckFit, until the nodes change.
  std::optional<ResourceTable> grown_;
  std::map<uint64_t, absl::Status> fit_of_shape_;
};

}  // namespace muster::controller
