// One run of the real controller and agents over a simulated clock, network and store.
//
// A seed decides the cluster, the jobs, and some seconds of faults. Then everything heals, and must
// finish. In most runs the node timeout is longer than any fault, so no job may fail for one.
#pragma once

#include <cstdint>
#include <string>

namespace muster::sim {

struct Settings {
  uint64_t seed = 0;
  bool narrate = false;
  bool plant_bug = false;
};

struct Verdict {
  std::string violation;  // Empty if there is none.
  uint64_t digest = 0;    // Of all that has happened.
};

Verdict Simulate(const Settings& settings);

}  // namespace muster::sim
