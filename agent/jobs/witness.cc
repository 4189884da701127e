#include "agent/jobs/witness.h"

#include <sys/wait.h>

#include "agent/jobs/verdicts.h"
#include "common/text.h"

namespace muster::agent {
namespace {

constexpr size_t kLastStderrBytes = 1024;
// A program may do some work of its own before it calls MPI_Init.
constexpr absl::Duration kInitPatience = absl::Seconds(30);

}  // namespace

void Witness::NoteStarted() {
  if (!std::exchange(started_, true)) activity_.Note(kWholeJob, "launch", activity_.start());
}

void Witness::NoteInit(Rank rank) {
  any_init_ = true;
  activity_.Note(rank, "init", job_.StateOf(rank).joined ? executor_.Now() : activity_.start());
}

void Witness::NoteOutput(const keeper::Output& output) {
  if (!output.is_stderr) return;
  std::string& last = last_stderr_[output.rank];
  last +=
      output.bytes.substr(output.bytes.size() - std::min(output.bytes.size(), kLastStderrBytes));
  if (last.size() < kLastStderrBytes) return;
  last.erase(0, last.size() - kLastStderrBytes);
  // The rest of a short line that has been cut says little.
  if (const size_t end = last.find('\n'); end < kLastStderrBytes / 8) last.erase(0, end + 1);
}

void Witness::NoteExit(const keeper::RankExited& exit) {
  exited_.Add(exit.rank);
  const int status = exit.wait_status;
  activity_.Note(exit.rank,
                 WIFSIGNALED(status) ? "killed by " + DescribeSignal(WTERMSIG(status))
                                     : Cat("exit ", WEXITSTATUS(status)),
                 executor_.Now());
}

void Witness::NoteMpiLoaded(const std::string& library) {
  mpi_library_ = library;
  patience_ = executor_.After(kInitPatience, [this] { WarnIfAlone(); });
}

void Witness::NoteEnding(std::optional<Rank> culprit) {
  if (ended_) return;
  culprit_ = culprit;
  ended_.emplace();
  job_.here().ForEach([&](Rank rank) {
    if (started_ && !exited_.Contains(rank) && rank != culprit) ended_->Add(rank);
  });
}

void Witness::NoteAllGone() {
  if (started_) WarnIfAlone();
}

void Witness::WarnIfAlone() {
  const std::string library = std::exchange(mpi_library_, "");
  if (any_init_ || library.empty()) return;
  on_warning_(Cat("the ranks have loaded ", library,
                  ", but none has contacted Muster, so each may be a world of one. ",
                  LikelyCauseOfNoContact(library)));
}

wire::Inspection Witness::Inspect(v1::Hold held, bool behind_gateway) const {
  wire::Inspection inspection;
  inspection.set_behind_gateway(behind_gateway);
  // A gateway that holds one rank answers no other.
  const bool holds_all = behind_gateway && any_init_ && held == v1::HOLD_IN_INIT;
  const RankSet waiting = activity_.DescribeWaits(inspection);
  std::map<v1::Finding::Kind, RankSet> others;
  job_.here().ForEach([&](Rank rank) {
    const RankState state = job_.StateOf(rank);
    v1::Finding::Kind kind =
        state.finished() ? v1::Finding::KIND_FINALIZED : v1::Finding::KIND_RUNNING;
    if (!state.joined) kind = v1::Finding::KIND_NOT_INITIALIZED;
    // Not before the controller has been told of their processes, which a debugger needs next.
    if (started_ && (holds_all || held == (state.joined ? v1::HOLD_IN_INIT : v1::HOLD_ON_EXEC)))
      kind = v1::Finding::KIND_HELD;
    if (state.exited) kind = v1::Finding::KIND_EXITED;
    if (!waiting.Contains(rank)) others[kind].Add(rank);
  });
  for (const auto& [kind, ranks] : others) {
    wire::Inspection::Group& group = *inspection.add_groups();
    group.set_kind(kind);
    *group.mutable_ranks() = ToBounds(ranks);
  }
  return inspection;
}

wire::History Witness::History() const {
  wire::History history = activity_.History();
  if (ended_) *history.mutable_ended_ranks() = ToBounds(*ended_);
  if (culprit_ && last_stderr_.contains(*culprit_))
    history.set_last_stderr(ToText(last_stderr_.at(*culprit_)));
  return history;
}

}  // namespace muster::agent
