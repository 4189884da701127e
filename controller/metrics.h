// What a controller tells Prometheus.
#pragma once

#include <vector>

#include "common/metrics.h"
#include "controller/service/core.h"

namespace muster::controller {

// Events are counted while the result lives.
[[nodiscard]] std::vector<Subscription> Measure(Core& core, Metrics& metrics);

}  // namespace muster::controller
