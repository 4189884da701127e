#include "controller/job/outcome.h"

#include "common/spec/words.h"

namespace muster::controller {
namespace {

// The finished job must fit in one commit to etcd, and in one response.
constexpr size_t kMaxEndingsBytes = 256 << 10;
constexpr size_t kMaxShownBytes = 200;

RankSet RanksOf(const v1::RankEnding& ending) {
  return spec::ReadNumbers(ending.ranks()).value_or(RankSet());
}

RankSet KilledAfterGrace(const Job& job) {
  RankSet killed;
  for (const auto& [node, part] : job.nodes()) {
    for (const v1::RankEnding& ending : part.endings) {
      if (ending.killed_after_grace()) killed.Add(RanksOf(ending));
    }
  }
  return killed;
}

}  // namespace

std::string NameRanks(const RankSet& ranks) {
  const std::string list = ranks.ToString();
  if (list.size() > kMaxShownBytes)
    return Cat(ranks.size(), " ranks (", list.substr(0, list.rfind(',', kMaxShownBytes)), ",...)");
  return Cat(ranks.size() == 1 ? "rank " : "ranks ", list);
}

RankEndings EndingsOf(const Job& job) {
  std::map<std::tuple<int32_t, int32_t, bool>, RankSet> ways;
  for (const auto& [node, part] : job.nodes()) {
    for (const v1::RankEnding& ending : part.endings)
      ways[{ending.exit_status(), ending.signal(), ending.killed_after_grace()}].Add(
          RanksOf(ending));
  }
  RankEndings endings;
  size_t bytes = 0;
  for (const auto& [way, ranks] : ways) {
    std::string list = ranks.ToString();
    if (list.empty() || bytes + list.size() > kMaxEndingsBytes) continue;
    bytes += list.size();
    v1::RankEnding& ending = *endings.Add();
    ending.set_ranks(std::move(list));
    ending.set_exit_status(std::get<0>(way));
    ending.set_signal(std::get<1>(way));
    ending.set_killed_after_grace(std::get<2>(way));
  }
  return endings;
}

v1::Job OutcomeOf(const Job& job, absl::Time now) {
  v1::Job outcome = job.summary();
  const bool failed = job.has_result() || job.record().has_deferred_failure();
  v1::JobResult& result = *outcome.mutable_result();
  if (!job.has_result()) {
    result = failed ? job.record().deferred_failure()
                    : MakeResult(v1::JobResult::CAUSE_COMPLETED, 0, "");
  }
  if (const RankSet killed = KilledAfterGrace(job); job.has_result() && !killed.empty())
    result.set_message(
        Cat(result.message(), "; ", NameRanks(killed), " had to be killed after the grace"));
  outcome.set_state(failed ? v1::JOB_STATE_FAILED : v1::JOB_STATE_SUCCEEDED);
  *outcome.mutable_finish_time() = ToProto(now);
  *outcome.mutable_endings() = EndingsOf(job);
  return outcome;
}

}  // namespace muster::controller
