// Writes a job's map or bindings at the head of its output, if it has asked for that.
#pragma once

#include "controller/output/outputs.h"
#include "controller/placement/drawing.h"

namespace muster::controller {

class MapDisplay {
 public:
  // A job is launched either before it is accepted, and has an output, or after.
  MapDisplay(const NodeTable& nodes, Lifecycle& lifecycle, Outputs& outputs)
      : nodes_(nodes),
        outputs_(outputs),
        subscriptions_{lifecycle.accepted.Add([this](const LiveJob& job) { Show(job); }),
                       lifecycle.launched.Add([this](const LiveJob& job) { Show(job); })} {}

 private:
  void Show(const LiveJob& job) const {
    const v1::Placement& asked = job.spec().placement();
    if (!job.accepted || !job.launched || !(asked.display_map() || asked.report_bindings())) return;
    for (const wire::Peer& peer : job.record.layout().nodes()) {
      const Node& node = nodes_.all().at(peer.name());
      if (node.session == nullptr) continue;  // It has been shown by an earlier controller.
      const PlacedNode placed{job.spec(), peer.name(), node.record.hardware(),
                              job.SeatingOn(peer.name()),
                              job.map().RanksOn(job.shares().at(peer.name()).node)};
      if (asked.display_map()) outputs_.Find(job.root())->AppendRemark(Draw(placed).drawing());
      if (asked.report_bindings()) outputs_.Find(job.root())->AppendRemark(ReportBindings(placed));
    }
  }

  const NodeTable& nodes_;
  Outputs& outputs_;
  std::vector<Subscription> subscriptions_;
};

}  // namespace muster::controller
