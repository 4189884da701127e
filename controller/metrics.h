// What a controller tells Prometheus.
#pragma once

#include <vector>

#include "common/metrics.h"
#include "controller/service/core.h"

namespace muster::controller {

// Events are counted while the result lives.
[[nodiscard]] std::vector<Subscription> Measure(Core& core, Metrics& metrics);

// Only for a leader. One that stands by knows no job, and would have the pools removed.
void MeasurePools(const Scheduler& scheduler, Metrics& metrics);

}  // namespace muster::controller
