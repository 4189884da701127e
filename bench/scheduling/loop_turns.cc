// How long the controller's loop is held: behind a long queue, and by one very large job.

#include <absl/time/clock.h>
#include <google/protobuf/text_format.h>

#include <algorithm>

#include "bench/scheduling/cluster.h"
#include "bench/scheduling/workload.h"
#include "common/check.h"

namespace muster::scheduling {
namespace {

constexpr const char* kAdmin = "admin";

// Small jobs leave many different times at which cores come free, which is the most to forecast.
void StartSmallJobs(ScriptedCluster& cluster, Workload& workload, uint32_t most_cores,
                    double total_cores) {
  for (uint32_t cores = 0; cores < total_cores;) {
    const MadeJob job = workload.Next(most_cores);
    cluster.Spawn(job.user, job.Spec());
    cores += job.cores;
  }
  cluster.Settle();
}

// Some of those that are submitted start at once.
void FillQueue(ScriptedCluster& cluster, Workload& workload, uint32_t most_cores, size_t jobs) {
  constexpr size_t kCallsAtOnce = 1000;
  while (const size_t missing = jobs - std::min(jobs, cluster.CountQueued())) {
    for (size_t count = 1; count <= missing; ++count) {
      const MadeJob job = workload.Next(most_cores);
      cluster.Spawn(job.user, job.Spec());
      if (count % kCallsAtOnce == 0) cluster.AwaitAnswers();
    }
    cluster.Settle();
  }
}

// Each round ends that many at the same moment. The result is the worst round's.
LoopTimes EndJobs(ScriptedCluster& cluster, Workload& workload, uint32_t rounds, size_t at_once) {
  LoopTimes worst;
  const auto& running = cluster.running();
  for (uint32_t round = 0; round < rounds; ++round) {
    for (size_t count = 0; count < at_once && !running.empty(); ++count) {
      const auto position = static_cast<int64_t>(workload.Uniform() * running.size());
      cluster.End(std::next(running.begin(), position)->first);
    }
    worst.KeepWorst(cluster.Settle());
  }
  return worst;
}

// Each calls for a review of the whole queue, and then a pass.
void DrainAndResume(ScriptedCluster& cluster) {
  v1::DrainRequest drain;
  drain.set_name(MakeNode(0, 1).peer().name());
  cluster.Call(kAdmin, rpc::kDrain, drain);
  cluster.Settle().Print("drain");
  v1::ResumeRequest resume;
  resume.set_name(drain.name());
  cluster.Call(kAdmin, rpc::kResume, resume);
  cluster.Settle().Print("resume");
}

// The worst of the first pages, which have the running jobs and the head of the queue.
LoopTimes ListPages(ScriptedCluster& cluster, uint64_t last_id) {
  constexpr uint32_t kLargestPage = 1000;
  LoopTimes worst;
  v1::ListRequest request;
  request.set_page_size(kLargestPage);
  for (uint64_t first = 1; first <= last_id; first += kLargestPage) {
    request.set_page_token(Cat(first));
    cluster.Call(kAdmin, rpc::kList, request);
    worst.KeepWorst(cluster.Settle());
  }
  return worst;
}

// With a job of its own on each. To the next job, the nodes are then of `most_cores` kinds.
void OccupyEachNode(ScriptedCluster& cluster, uint32_t nodes, uint32_t most_cores) {
  for (uint32_t node = 0; node < nodes; ++node) {
    v1::JobSpec spec = MadeJob{.cores = 1 + node % most_cores}.Spec();
    v1::Host& host = *spec.mutable_placement()->add_hosts();
    host.set_name(MakeNode(node, 1).peer().name());
    host.set_slots(most_cores);
    cluster.Spawn(kAdmin, spec);
    cluster.AwaitAnswers();
  }
  cluster.Settle();
}

}  // namespace

void MeasureLongQueue(const Settings& settings) {
  const uint32_t cores = settings.at("nodes") * settings.at("cores");
  ScriptedCluster cluster(settings.at("nodes"), settings.at("cores"));
  Workload workload(settings);
  StartSmallJobs(cluster, workload, std::min(8 * settings.at("cores"), cores / 16), 0.9 * cores);
  const absl::Time start = absl::Now();
  FillQueue(cluster, workload, cores / 2, settings.at("jobs"));
  Report("filling_seconds", absl::ToDoubleSeconds(absl::Now() - start));
  Report("running_jobs", cluster.running().size());
  Report("busy_share", static_cast<double>(cluster.CountBusyCores()) / cores);

  const size_t queued = cluster.CountQueued();
  EndJobs(cluster, workload, settings.at("endings"), 1).Print("one_ends");
  EndJobs(cluster, workload, 1, cluster.running().size() / 10).Print("tenth_ends");
  Report("started_jobs", queued - cluster.CountQueued());
  // Cores that are being gathered for a large job keep each later pass from ending early.
  Report("busy_share_after", static_cast<double>(cluster.CountBusyCores()) / cores);
  cluster.Spawn(kAdmin, workload.Next(cores / 2).Spec());
  cluster.Settle().Print("submit");
  DrainAndResume(cluster);
  ListPages(cluster, 2 * cluster.running().size()).Print("list");
}

void MeasureLaunch(const Settings& settings) {
  const uint32_t nodes = settings.at("nodes");
  const uint32_t cores = settings.at("cores");
  const auto measure = [&](const char* name, const char* placement, uint32_t ranks_on_node,
                           uint32_t busy_cores = 0) {
    ScriptedCluster cluster(nodes, cores);
    if (busy_cores > 0) OccupyEachNode(cluster, nodes, busy_cores);
    const size_t others = cluster.running().size();
    v1::JobSpec spec = MadeJob{.cores = nodes * ranks_on_node}.Spec();
    MUSTER_CHECK(
        google::protobuf::TextFormat::ParseFromString(placement, spec.mutable_placement()));
    cluster.Spawn(kAdmin, spec);
    cluster.Settle().Print(name);
    MUSTER_CHECK(cluster.running().size() == others + 1);
  };
  measure("default", "", cores);
  measure("by_node", "map_by: MAP_BY_NODE", cores);
  measure("hybrid", "cpus_per_rank: 4", cores / 4);
  measure("busy", "", cores * 3 / 4, cores / 4);
}

}  // namespace muster::scheduling
