#include "controller/metrics.h"

#include <algorithm>

namespace muster::controller {
namespace {

Metrics::Series ByState(const char* name, const char* help, const char* state) {
  return {name, help, {{"state", state}}};
}

void AddJobGauges(const Lifecycle& lifecycle, Metrics& metrics) {
  const auto add = [&](const char* label, v1::JobState state) {
    metrics.AddGauge(
        ByState("muster_jobs", "Jobs that have not finished.", label), [&lifecycle, state] {
          return static_cast<double>(std::ranges::count(
              lifecycle.all(), state, [](const auto& live) { return live.second->job().state(); }));
        });
  };
  add("queued", v1::JOB_STATE_QUEUED);
  add("starting", v1::JOB_STATE_STARTING);
  add("running", v1::JOB_STATE_RUNNING);
  add("ending", v1::JOB_STATE_ENDING);
}

std::string_view LabelOf(const Node& node) {
  if (node.lost) return "lost";
  if (!node.is_up()) return "away";
  return node.is_open() ? "up" : "drained";
}

void AddNodeGauges(const NodeTable& nodes, Metrics& metrics) {
  const auto add_sum = [&](const Metrics::Series& series, auto part) {
    metrics.AddGauge(series, [&nodes, part] {
      double sum = 0;
      for (const auto& [name, node] : nodes.all()) sum += node.is_listed() ? part(node) : 0;
      return sum;
    });
  };
  for (const char* label : {"up", "drained", "away", "lost"}) {
    add_sum(ByState("muster_nodes", "Nodes. Only those that are up get jobs.", label),
            [label](const Node& node) { return LabelOf(node) == label ? 1 : 0; });
  }
  const auto slots = std::bind_front(
      ByState, "muster_slots", "Slots. Closed ones are unused, on nodes that are drained or away.");
  add_sum(slots("used"), [](const Node& node) { return node.used_slots; });
  add_sum(slots("free"), [](const Node& node) { return node.is_open() ? node.free_slots() : 0; });
  add_sum(slots("closed"),
          [](const Node& node) { return node.is_open() || node.lost ? 0 : node.free_slots(); });
}

}  // namespace

std::vector<Subscription> Measure(Core& core, Metrics& metrics) {
  AddJobGauges(core.lifecycle, metrics);
  AddNodeGauges(core.nodes, metrics);
  const auto finished =
      std::bind_front(ByState, "muster_jobs_finished_total", "Jobs that have finished.");
  const auto succeeded = metrics.AddCounter(finished("succeeded"));
  const auto failed = metrics.AddCounter(finished("failed"));
  const auto cancelled = metrics.AddCounter(finished("cancelled"));
  const auto waited = metrics.AddHistogram(
      {"muster_queue_wait_seconds", "From a job's submission to its placement."});
  const auto launched = metrics.AddHistogram(
      {"muster_launch_seconds", "From a job's placement until all its ranks have started."});
  const auto returned = metrics.AddCounter(
      {"muster_node_reconnects_total", "Registrations of nodes that were known already."});
  return {
      core.nodes.returned.Add(returned),
      core.lifecycle.launched.Add([waited](const LiveJob& live) {
        waited(absl::ToDoubleSeconds(FromProto(live.job().start_time()) -
                                     FromProto(live.job().create_time())));
      }),
      core.lifecycle.running.Add([launched, &core](const LiveJob& live) {
        launched(absl::ToDoubleSeconds(core.scheduler.Now() - FromProto(live.job().start_time())));
      }),
      core.lifecycle.finished.Add(
          [succeeded, failed, cancelled](const LiveJob& /*live*/, const v1::Job& outcome) {
            if (IsCancelled(outcome)) return cancelled();
            outcome.state() == v1::JOB_STATE_SUCCEEDED ? succeeded() : failed();
          }),
  };
}

}  // namespace muster::controller
