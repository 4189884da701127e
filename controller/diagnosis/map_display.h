// Writes a job's map or bindings at the head of its output, if it has asked for that.
#pragma once

#include "controller/output/outputs.h"
#include "controller/placement/drawing.h"

namespace muster::controller {

class MapDisplay {
 public:
  MapDisplay(const ResourceTable& resources, JobTable& jobs, Outputs& outputs)
      : resources_(resources),
        outputs_(outputs),
        on_launch_(jobs.On(Milestone::kLaunched, [this](const Job& job) { Show(job); })) {}

 private:
  void Show(const Job& job) const {
    const v1::Placement& asked = job.spec().placement();
    if (!asked.display_map() && !asked.report_bindings()) return;
    for (const wire::Peer& peer : job.record().layout().nodes()) {
      const std::string& name = peer.name();
      const PlacedNode placed{job.record().request(), name, resources_.at(name).record.hardware(),
                              job.AllocationOn(name), job.map().RanksOn(job.nodes().at(name).id)};
      if (asked.display_map()) outputs_.Find(job.root())->AppendRemark(Draw(placed).drawing());
      if (asked.report_bindings()) outputs_.Find(job.root())->AppendRemark(ReportBindings(placed));
    }
  }

  const ResourceTable& resources_;
  Outputs& outputs_;
  Subscription on_launch_;
};

}  // namespace muster::controller
