// Showing who sits where.
#pragma once

#include "common/hardware.h"
#include "muster/v1/jobs.pb.h"

namespace muster::controller {

// One node of a job that has been placed.
struct PlacedNode {
  const v1::JobSpec& spec;
  const std::string& name;
  const wire::Hardware& hardware;
  const wire::Seating& seating;
  RankSet ranks;
};

v1::PlanResponse Draw(const PlacedNode& node);

// A line for each rank.
std::string ReportBindings(const PlacedNode& node);

}  // namespace muster::controller
