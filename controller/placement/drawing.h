// Shows users where a job's ranks are bound.
#pragma once

#include "common/hardware.h"
#include "muster/internal/v1/records.pb.h"
#include "muster/v1/jobs.pb.h"

namespace muster::controller {

// One node of a job that has been placed.
struct PlacedNode {
  const wire::PlacementRequest& request;
  const std::string& name;
  const wire::Hardware& hardware;
  const wire::NodeAllocation& allocation;
  RankSet ranks;
};

v1::PlanResponse Draw(const PlacedNode& node);

// A line for each rank.
std::string ReportBindings(const PlacedNode& node);

}  // namespace muster::controller
