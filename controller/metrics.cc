#include "controller/metrics.h"

#include <algorithm>

namespace muster::controller {
namespace {

Metrics::Series ByState(const char* name, const char* help, const char* state) {
  return {name, help, {{"state", state}}};
}

void AddJobGauges(const JobTable& jobs, Metrics& metrics) {
  const auto add = [&](const char* label, v1::JobState state) {
    metrics.AddGauge(ByState("muster_jobs", "Jobs that have not finished.", label), [&jobs, state] {
      return static_cast<double>(std::ranges::count(
          jobs.all(), state, [](const auto& live) { return live.second->summary().state(); }));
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
      for (const auto& [name, node] : nodes.all())
        sum += node.is_listed() ? static_cast<double>(part(node, nodes.resources().at(name))) : 0;
      return sum;
    });
  };
  for (const char* label : {"up", "drained", "away", "lost"}) {
    add_sum(
        ByState("muster_nodes", "Nodes. Only those that are up get jobs.", label),
        [label](const Node& node, const auto& /*has*/) { return LabelOf(node) == label ? 1 : 0; });
  }
  const auto slots = std::bind_front(
      ByState, "muster_slots", "Slots. Closed ones are unused, on nodes that are drained or away.");
  const auto unused_where = [](bool open) {
    return [open](const Node& node, const NodeResources& has) {
      return !node.lost && has.is_open() == open ? has.Free().slots : 0;
    };
  };
  add_sum(slots("used"), [](const Node& /*node*/, const auto& has) { return has.used.slots; });
  add_sum(slots("free"), unused_where(/*open=*/true));
  add_sum(slots("closed"), unused_where(/*open=*/false));
}

}  // namespace

void MeasurePools(const Scheduler& scheduler, Metrics& metrics) {
  // Gauges are read in order, so the first counts for all.
  const auto wanted = std::make_shared<std::vector<uint32_t>>();
  for (size_t index = 0; index < scheduler.pools().size(); ++index) {
    const Pool& pool = scheduler.pools()[index];
    metrics.AddGauge({"muster_pool_wanted_nodes",
                      "The size that an autoscaler should give a pool.",
                      {{"pool", pool.name}, {"group", pool.group}}},
                     [&scheduler, wanted, index] {
                       if (index == 0) *wanted = scheduler.CountWantedNodes();
                       return wanted->at(index);
                     });
  }
}

std::vector<Subscription> Measure(Core& core, Metrics& metrics) {
  AddJobGauges(core.jobs, metrics);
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
      core.jobs.On(Milestone::kLaunched,
                   [waited](const Job& live) {
                     waited(absl::ToDoubleSeconds(FromProto(live.summary().start_time()) -
                                                  FromProto(live.summary().create_time())));
                   }),
      core.jobs.On(Milestone::kRunning,
                   [launched, &core](const Job& live) {
                     launched(absl::ToDoubleSeconds(core.executor.Now() -
                                                    FromProto(live.summary().start_time())));
                   }),
      core.jobs.On(Milestone::kFinished,
                   [succeeded, failed, cancelled](const Job& job) {
                     if (IsCancelled(job.outcome())) return cancelled();
                     job.outcome().state() == v1::JOB_STATE_SUCCEEDED ? succeeded() : failed();
                   }),
  };
}

}  // namespace muster::controller
