// Metrics, kept by prometheus-cpp.
#pragma once

#include <memory>

#include "common/metrics.h"

namespace muster::daemon {

std::unique_ptr<Metrics> MakePrometheusMetrics();

}  // namespace muster::daemon
