#include "agent/jobs/verdicts.h"

#include <sys/wait.h>

#include "common/job_model.h"
#include "common/text.h"

namespace muster::agent {
namespace {

using v1::JobResult;

// For a failure that has no status of its own.
constexpr int kExitFailure = 1;

constexpr size_t kMaxMessageBytes = 4096;

}  // namespace

std::string_view LikelyCauseOfNoContact(const std::string& library) {
  return library.find(".so.40") != std::string::npos
             ? "The likely cause is a wrapper that clears the environment, or else one that drops "
               "LD_PRELOAD or an Open MPI with its own PMIx; for those try --pmi openpmix"
             : "The likely cause is a wrapper that drops PMI_FD, or a library that was "
               "built for another launcher; try --pmi pmi or --pmi openpmix";
}

JobResult Verdicts::Make(JobResult::Cause cause, int exit_status, std::string_view what) const {
  const bool names_program = !program_.empty() && cause != JobResult::CAUSE_LAUNCH_FAILED;
  JobResult result =
      MakeResult(cause, exit_status,
                 Cat(names_program ? program_.substr(0, kMaxMessageBytes) + ": " : "", "rank ",
                     rank_, " on ", node_, what));
  result.set_rank(rank_);
  result.set_node(node_);
  return result;
}

std::optional<JobResult> Verdicts::OnExit(const keeper::RankExited& exit, RankState state,
                                          AllowedExits allowed) const {
  const int wait_status = exit.wait_status;
  const char* memory =
      exit.out_of_memory ? ", and the kernel reports a kill for lack of memory" : "";
  if (WIFSIGNALED(wait_status)) {
    const int signal = WTERMSIG(wait_status);
    return Make(JobResult::CAUSE_RANK_SIGNALLED, ExitForSignal(signal),
                Cat(" was killed by ", DescribeSignal(signal),
                    WCOREDUMP(wait_status) ? " and dumped core" : "", memory));
  }
  const bool owes_finalize = state.open_protocols != 0 && !allowed.without_finalize;
  if (const int status = WEXITSTATUS(wait_status);
      status != 0 && (!allowed.with_status || owes_finalize)) {
    return Make(JobResult::CAUSE_RANK_EXITED, status, Cat(" exited with status ", status, memory));
  }
  if (!owes_finalize) return std::nullopt;
  return Make(JobResult::CAUSE_RANK_DESERTED, kExitFailure, " exited without calling finalize");
}

JobResult Verdicts::OnAbort(int status, std::string_view message) const {
  // Only the low byte reaches a shell, and must not turn a failure into success.
  const int low_byte = status & 0xff;
  const int exit_status = low_byte == 0 && status != 0 ? kExitFailure : low_byte;
  const bool says_something = !message.empty() && message != "N/A";  // Open MPI 4.1's none.
  return Make(JobResult::CAUSE_RANK_ABORTED, exit_status,
              Cat(" called abort with status ", status, says_something ? ": " : "",
                  says_something ? message.substr(0, kMaxMessageBytes) : ""));
}

JobResult Verdicts::OnLaunchFailure(const keeper::LaunchFailed& failure) const {
  using Cause = keeper::LaunchFailed::Cause;
  int exit_status = kExitInternal;
  if (failure.cause == Cause::kNotFound) exit_status = kExitNotFound;
  if (failure.cause == Cause::kNotExecutable) exit_status = kExitNotExecutable;
  return Make(
      failure.cause == Cause::kLater ? JobResult::CAUSE_INTERNAL : JobResult::CAUSE_LAUNCH_FAILED,
      exit_status, Cat(": ", failure.reason.substr(0, kMaxMessageBytes)));
}

JobResult Verdicts::OnHangUp() const {
  return Make(JobResult::CAUSE_RANK_DESERTED, kExitFailure,
              ": its MPI program ended without calling finalize");
}

JobResult Verdicts::OnNeverJoined() const {
  return Make(JobResult::CAUSE_RANK_DESERTED, kExitFailure,
              " exited without calling init, and other ranks are waiting for it");
}

JobResult Verdicts::OnInitApart(const std::string& library) const {
  return Make(
      JobResult::CAUSE_RANK_DESERTED, kExitFailure,
      Cat(" has initialised ", library, " without contacting Muster, and so is a world of one. ",
          LikelyCauseOfNoContact(library), ". If that is meant, give --pmi none"));
}

JobResult Verdicts::OnInitWithRestarts() const {
  return Make(JobResult::CAUSE_INTERNAL, kExitUsage,
              " has called init, so --max-restarts cannot be honoured: the other ranks would not "
              "take a restarted one back");
}

JobResult Verdicts::OnUnservable(const absl::Status& status) const {
  // A peer that has gone is the job's own doing; a limit or a lost keeper is not.
  const bool by_job = absl::IsUnavailable(status) || absl::IsInvalidArgument(status);
  return Make(by_job ? JobResult::CAUSE_RANK_DESERTED : JobResult::CAUSE_INTERNAL,
              by_job ? kExitFailure : kExitInternal, Cat(": ", status.message()));
}

}  // namespace muster::agent
