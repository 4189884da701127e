#include "agent/metrics.h"

namespace muster::agent {
namespace {

double RunningRanks(const Core& core) {
  double ranks = 0;
  for (const auto& [nspace, job] : core.jobs()) {
    const JobData& data = *job->data();
    data.here().ForEach([&](Rank rank) { ranks += data.StateOf(rank).exited ? 0 : 1; });
  }
  return ranks;
}

Metrics::Series Reconnects(const char* to) {
  return {"muster_agent_reconnects_total",
          "Sessions with a controller after the first, and links to peers that broke.",
          {{"to", to}}};
}

}  // namespace

std::vector<Subscription> Measure(Core& core, Metrics& metrics) {
  metrics.AddGauge({"muster_agent_connected", "1 while it has a session with a controller."},
                   [&] { return core.connected() ? 1 : 0; });
  metrics.AddGauge({"muster_agent_slots", "The node's slots."}, [&] { return core.slots(); });
  metrics.AddGauge({"muster_agent_jobs", "Jobs that have ranks on the node."},
                   [&] { return static_cast<double>(core.jobs().size()); });
  metrics.AddGauge({"muster_agent_ranks", "Their ranks on the node that have not exited."},
                   [&] { return RunningRanks(core); });
  const auto fenced =
      metrics.AddHistogram({"muster_agent_fence_seconds",
                            "From the node's first rank entering a fence to its release."});
  return {
      core.reconnected.Add(metrics.AddCounter(Reconnects("controller"))),
      core.link_lost.Add(metrics.AddCounter(Reconnects("peer"))),
      core.fence_completed.Add(
          [fenced](absl::Duration taken) { fenced(absl::ToDoubleSeconds(taken)); }),
  };
}

}  // namespace muster::agent
