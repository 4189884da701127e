#include "controller/jobs/launch_failures.h"

#include <algorithm>

#include "common/text.h"

namespace muster::controller {
namespace {

// One program that is missing on one node says little about the next.
constexpr int kFaultsToDrain = 3;
// A job that fails wherever it goes is more likely at fault than all those nodes.
constexpr uint32_t kMaxNodesDrainedByJob = 2;
constexpr uint32_t kMaxRequeues = 8;

size_t CountNodes(const NodeTable& nodes, bool (*wanted)(const Node&)) {
  return std::ranges::count_if(nodes.all(), [&](const auto& node) { return wanted(node.second); });
}

}  // namespace

LaunchFailures::LaunchFailures(Scheduler& scheduler, NodeTable& nodes, Lifecycle& lifecycle,
                               const Planner& planner, Queue& queue, Outputs& outputs)
    : nodes_(nodes),
      lifecycle_(lifecycle),
      planner_(planner),
      queue_(queue),
      outputs_(outputs),
      probes_(scheduler, nodes, lifecycle),
      tasks_(scheduler),
      subscriptions_{
          lifecycle.obstructed.Add(std::bind_front(&LaunchFailures::OnObstructed, this)),
          lifecycle.launch_failed.Add(std::bind_front(&LaunchFailures::OnLaunchFailed, this)),
          lifecycle.running.Add([this](const LiveJob& job) {
            for (const auto& [node, share] : job.shares()) faults_in_a_row_.erase(node);
          })} {}

void LaunchFailures::OnObstructed(const LiveJob& job, const std::string& node) {
  const Share& share = job.shares().at(node);
  if (share.obstacle != wire::JobReport::OBSTACLE_NODE || job.requeues >= kMaxNodesDrainedByJob)
    return;
  // Somebody at a terminal reads the error, and would only wait for ever at the next try.
  const bool is_last = CountNodes(nodes_, [](const Node& each) { return each.is_open(); }) <= 1;
  if (!is_last || !job.spec().attached()) nodes_.DrainFaulty(node, share.failure.message());
}

void LaunchFailures::OnLaunchFailed(const LiveJob& job) {
  Complaints complaints;
  Rank rank = 0;
  for (const auto& [node, share] : job.shares()) {
    if (share.obstacle != wire::JobReport::OBSTACLE_MISSING) continue;
    complaints[node] = share.failure.message();
    rank = share.failure.rank();
  }
  if (!complaints.empty())
    return probes_.Ask(job, rank,
                       std::bind_front(&LaunchFailures::OnAnswers, this, job.id(), complaints));
  tasks_.Post([this, id = job.id()] {
    if (LiveJob* live = Undecided(id)) TryElsewhere(*live, {});
  });
}

void LaunchFailures::OnAnswers(JobId id, const Complaints& complaints,
                               const LaunchProbes::Answers& answers) {
  LiveJob* job = Undecided(id);
  if (job != nullptr && answers.able.empty()) return lifecycle_.End(*job, job->setback.value());
  const bool requeued = job != nullptr && TryElsewhere(*job, answers.unable);
  // What only one other node has may be on the disk of the machine that the user works at. A node
  // is blamed for that only if it would go on taking submitted jobs from the queue.
  const size_t enough = requeued && !job->spec().attached() ? 1 : 2;
  if (!answers.unable.empty() || answers.able.size() < enough) return;
  for (const auto& [node, complaint] : complaints) Blame(node, complaint);
}

LiveJob* LaunchFailures::Undecided(JobId id) const {
  LiveJob* job = lifecycle_.Find(id);
  return job != nullptr && job->setback && !job->ending() ? job : nullptr;
}

bool LaunchFailures::TryElsewhere(LiveJob& job, const std::vector<std::string>& unable) {
  const v1::JobResult failure = job.setback.value();
  v1::JobSpec spec = job.spec();
  auto& excluded = *spec.mutable_placement()->mutable_excluded_hosts();
  excluded.Add(unable.begin(), unable.end());
  bool waits_for_repair = !spec.attached() && !job.impatient();
  for (const auto& [name, share] : job.shares()) {
    const Node* node = nodes_.Find(name);
    if (node != nullptr && !node->record.drain_reason().empty()) continue;
    *excluded.Add() = name;
    waits_for_repair = false;
  }
  const Admission admission = planner_.Consider(spec, nullptr, /*jobs_ahead=*/0).admission;
  const bool fits = admission == Admission::kStart || admission == Admission::kWaitInTurn ||
                    (admission == Admission::kWaitAside && waits_for_repair);
  if (!fits || !job.record.losses().empty() || job.requeues == kMaxRequeues) {
    lifecycle_.End(job, failure);
    return false;
  }
  outputs_.Remark(job, Cat(failure.message(), "; the job goes back to the queue"));
  ++job.requeues;
  *job.record.mutable_spec() = std::move(spec);
  queue_.Requeue(job);
  return true;
}

void LaunchFailures::Blame(const std::string& node, const std::string& complaint) {
  if (++faults_in_a_row_[node] < kFaultsToDrain) return;
  faults_in_a_row_.erase(node);
  // What most nodes lack is not their fault.
  const size_t faulty =
      CountNodes(nodes_, [](const Node& each) { return !each.record.drain_reason().empty(); });
  if (2 * (faulty + 1) > nodes_.all().size()) return;
  nodes_.DrainFaulty(
      node, Cat(kFaultsToDrain,
                " jobs in a row that other nodes can start have failed here, the last with: ",
                complaint));
}

}  // namespace muster::controller
