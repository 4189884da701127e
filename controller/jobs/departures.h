// Nodes that leave of their own accord, as a pod does when it is deleted. Each goes when the last
// job that has ranks on it has finished.
#pragma once

#include <set>
#include <string>

#include "controller/jobs/lifecycle.h"
#include "controller/nodes/node_table.h"

namespace muster::controller {

// Nothing is stored until the farewell: an agent that is leaving says so each time it registers.
class Departures {
 public:
  Departures(Scheduler& scheduler, NodeTable& nodes, Lifecycle& lifecycle);

  void Begin(const std::string& node);

 private:
  void CheckSoon();
  // Returns whether there is nothing more to do about the node.
  bool SeeOff(const std::string& name);

  NodeTable& nodes_;
  Lifecycle& lifecycle_;
  std::set<std::string> leaving_;
  ScopedTasks tasks_;
  Subscription on_finished_;
};

}  // namespace muster::controller
