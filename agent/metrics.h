// What an agent tells Prometheus.
#pragma once

#include <vector>

#include "agent/core.h"
#include "common/metrics.h"

namespace muster::agent {

// Events are counted while the result lives.
[[nodiscard]] std::vector<Subscription> Measure(Core& core, Metrics& metrics);

}  // namespace muster::agent
