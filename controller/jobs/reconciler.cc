#include "controller/jobs/reconciler.h"

#include <map>

#include "common/base/hash.h"
#include "common/text.h"
#include "controller/jobs/signals.h"

namespace muster::controller {

Reconciler::Reconciler(NodeTable& nodes, Lifecycle& lifecycle, Relations& relations,
                       Outputs& outputs)
    : nodes_(nodes), lifecycle_(lifecycle), relations_(relations), outputs_(outputs) {
  on_node_lost_ = nodes.lost.Add([this](const std::string& node, const std::string& reason) {
    for (const auto& [id, job] : lifecycle_.all()) {
      if (job->shares().contains(node)) Lose(*job, node, reason);
    }
  });
  on_node_overdue_ = nodes.overdue.Add(std::bind_front(&Reconciler::WarnOfSilence, this));
}

void Reconciler::WarnOfSilence(const std::string& node, absl::Duration left) {
  for (const auto& [id, job] : lifecycle_.all()) {
    const auto share = job->shares().find(node);
    if (share == job->shares().end() || share->second.phase == wire::JobReport::PHASE_DELIVERED)
      continue;
    outputs_.Remark(*job, Cat("node ", node, " does not answer, and is lost unless it is back in ",
                              absl::FormatDuration(left)));
  }
}

void Reconciler::Restore() {
  for (const auto& [id, job] : lifecycle_.all()) {
    for (const wire::Loss& loss : job->record.losses()) {
      GiveUp(*job, loss);
      Announce(*job, loss);
    }
  }
}

void Reconciler::OnRegistered(const wire::Register& agent) {
  const std::string& node = agent.node().name();
  std::map<std::string, const wire::JobReport*> reports;
  for (const wire::JobReport& report : agent.jobs()) {
    reports[report.nspace()] = &report;
    if (LiveJob* job = lifecycle_.Find(report.nspace());
        job != nullptr && job->shares().contains(node))
      Signals::NoteReturn(*job, node);
    lifecycle_.OnReport(node, report);
  }
  for (const auto& [id, job] : lifecycle_.all()) {
    if (!job->launched || !job->shares().contains(node) || job->shares().at(node).abandoned)
      continue;
    Reconcile(*job, agent, reports[job->job().nspace()]);
  }
  for (const std::string& nspace : agent.described_jobs()) {
    const wire::JobDescription description = lifecycle_.Describe(node, nspace);
    if (!description.has_outline()) lifecycle_.Release(node, nspace);
    if (!description.outline().lost_nodes().empty())
      nodes_.Send(node, lifecycle_.Find(nspace)->LostNodesOrder());
  }
}

// Repeats whatever order the node may have missed. `report` is null if it does not have the job.
void Reconciler::Reconcile(LiveJob& job, const wire::Register& agent,
                           const wire::JobReport* report) {
  const std::string& node = agent.node().name();
  const Share& share = job.shares().at(node);
  if (report != nullptr) {
    if (job.record.was_held()) nodes_.Send(node, job.LetGoOrder());
    if (!job.record.losses().empty()) nodes_.Send(node, job.LostNodesOrder());
    // A node that is ending the job has given its ranks their signal.
    if (job.ending() && share.phase < wire::JobReport::PHASE_DELIVERED &&
        (!report->has_failure() || job.end_signal() == SIGKILL))
      nodes_.Send(node, job.EndOrder());
  } else if (share.obstacle != wire::JobReport::OBSTACLE_UNSPECIFIED) {
    return lifecycle_.Advance(job, node, wire::JobReport::PHASE_DELIVERED);
  } else if (job.record.keepers(static_cast<int>(Number(share.node))) !=
             StableHash(agent.keeper())) {
    return Lose(job, node, "it was restarted");
  } else if (share.phase == wire::JobReport::PHASE_UNSPECIFIED &&
             job.job().state() == v1::JOB_STATE_STARTING) {
    wire::SessionResponse order = job.LaunchOrder();
    lifecycle_.SendLaunch(job, node, order);
  } else {
    return Lose(job, node, "it no longer has the job");
  }
  for (const wire::SessionResponse& event : job.told) nodes_.Send(node, event);
  job.watchers.Notify(job.job());
}

void Reconciler::Lose(LiveJob& job, const std::string& node, const std::string& reason) {
  const Share& share = job.shares().at(node);
  if (job.finishing || share.abandoned) return;
  wire::Loss loss;
  loss.set_node(node);

  *loss.mutable_cause() = MakeResult(v1::JobResult::CAUSE_NODE_LOST, kExitInternal,
                                     Cat("node ", node, " was lost: ", reason));
  loss.mutable_cause()->set_node(node);
  RankSet running;
  RankSet dead;
  job.map().RanksOn(share.node).ForEach([&](Rank rank) {
    if (!job.exited.Contains(rank)) running.Add(rank);
    if (!job.exited.Contains(rank) || job.dead.Contains(rank)) dead.Add(rank);
  });
  *loss.mutable_ranks() = ToBounds(dead);
  *job.record.add_losses() = loss;

  // Ranks that have all ended and been heard in full cannot fail any more.
  if (share.phase < wire::JobReport::PHASE_DELIVERED && !job.ending()) {
    if (!job.launched || !job.spec().recoverable()) lifecycle_.End(job, loss.cause());
    if (!job.ending() && !running.empty()) {
      if (job.spec().keep_first_failure()) lifecycle_.FailLater(job, loss.cause());
      outputs_.Remark(job, Cat(loss.cause().message(), "; the job goes on without ",
                               running.size() == 1 ? "rank " : "ranks ", running.ToString()));
    }
  }
  GiveUp(job, loss);
  // The next controller would otherwise take the node back, and might start its ranks again.
  lifecycle_.Insist(job, [this, loss](LiveJob& stored) { Announce(stored, loss); });
}

void Reconciler::GiveUp(LiveJob& job, const wire::Loss& loss) {
  const RankSet ranks = FromBounds(loss.ranks());
  const int casualties = static_cast<int>(ranks.size());
  job.Abandon(loss.node());
  job.exited.Add(ranks);
  job.casualty_count += casualties - job.NoteCasualties(loss.node(), casualties);
  if (job.casualty_count == job.job().size() && !job.ending()) lifecycle_.End(job, loss.cause());
  lifecycle_.Advance(job, loss.node(), wire::JobReport::PHASE_DELIVERED);
}

void Reconciler::Announce(LiveJob& job, const wire::Loss& loss) {
  job.NoteLossStored(loss.node());
  lifecycle_.Release(loss.node(), job.job().nspace());
  if (!job.survives_losses()) return;
  const wire::SessionResponse order = job.LostNodesOrder();
  lifecycle_.Broadcast(job, order);
  for (const std::string& node : job.onlookers) nodes_.Send(node, order);
  lifecycle_.ranks_exited.Notify(job);
  job.watchers.Notify(job.job());
  FromBounds(loss.ranks()).ForEach([&](Rank rank) {
    relations_.TellOfDeath(job, rank, loss.cause().exit_status());
  });
}

}  // namespace muster::controller
