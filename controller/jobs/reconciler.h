// Nodes that return, and nodes that do not.
//
// Agents report whole states and orders may be repeated, so a returning agent is brought into line
// by the same code that serves one that never left.
#pragma once

#include <string>

#include "controller/jobs/lifecycle.h"
#include "controller/jobs/relations.h"
#include "controller/output/outputs.h"

namespace muster::controller {

class Reconciler {
 public:
  Reconciler(NodeTable& nodes, Lifecycle& lifecycle, Relations& relations, Outputs& outputs);

  // Once all stored jobs are back: takes up the losses that they have had.
  void Restore();

  void OnRegistered(const wire::Register& agent);

 private:
  void Reconcile(LiveJob& job, const wire::Register& agent, const wire::JobReport* report);
  void WarnOfSilence(const std::string& node, absl::Duration left);
  void Lose(LiveJob& job, const std::string& node, const std::string& reason);
  void GiveUp(LiveJob& job, const wire::Loss& loss);
  void Announce(LiveJob& job, const wire::Loss& loss);

  NodeTable& nodes_;
  Lifecycle& lifecycle_;
  Relations& relations_;
  Outputs& outputs_;
  Subscription on_node_lost_;
  Subscription on_node_overdue_;
};

}  // namespace muster::controller
