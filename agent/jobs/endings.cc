#include "agent/jobs/endings.h"

#include <sys/wait.h>

#include <csignal>

#include "common/job_model.h"

namespace muster::agent {

void Endings::Note(const keeper::GraceOver& event) {
  for (const Rank rank : event.ranks) overdue_.Add(rank);
}

RankSet Endings::CutShort() const {
  RankSet ranks;
  for (const auto& [rank, status] : wait_statuses_) {
    if (overdue_.Contains(rank) && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
      ranks.Add(rank);
  }
  return ranks;
}

google::protobuf::RepeatedPtrField<v1::RankEnding> Endings::Describe() const {
  const RankSet cut_short = CutShort();
  std::map<std::tuple<int, int, bool>, RankSet> groups;
  for (const auto& [rank, status] : wait_statuses_) {
    const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    const int exit_status = signal != 0 ? ExitForSignal(signal) : WEXITSTATUS(status);
    groups[{exit_status, signal, cut_short.Contains(rank)}].Add(rank);
  }
  google::protobuf::RepeatedPtrField<v1::RankEnding> endings;
  for (const auto& [how, ranks] : groups) {
    v1::RankEnding& ending = *endings.Add();
    ending.set_ranks(ranks.ToString());
    ending.set_exit_status(std::get<0>(how));
    ending.set_signal(std::get<1>(how));
    ending.set_killed_after_grace(std::get<2>(how));
  }
  return endings;
}

}  // namespace muster::agent
