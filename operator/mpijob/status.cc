#include "operator/mpijob/status.h"

#include <algorithm>

#include "operator/mpijob/failures.h"

namespace muster::mpijob {
namespace {

// How long a job that has lost a worker waits for its launcher to say which rank it was.
constexpr absl::Duration kWaitForLauncher = absl::Seconds(15);

// A pod on a node that is down stays for ever, and no other can be made under its name.
constexpr absl::Duration kWaitForDeletion = absl::Minutes(5);

constexpr char kDisrupted[] = "PodDisrupted";

std::string Joined(const std::string& first, const std::string& second) {
  return Cat(first, first.empty() || second.empty() ? "" : "; ", second);
}

// Kueue gives a job's quota to others once none is active, so pods that are still pending or
// already terminating count.
Json Tally(const std::vector<Json>& pods) {
  Json counts = Json::object();
  for (const Json& pod : pods) {
    const char* key = IsActive(pod) ? "active" : PhaseOf(pod) == "Failed" ? "failed" : "succeeded";
    if (IsActive(pod) || !kube::IsLeaving(pod)) counts[key] = Number(counts, key) + 1;
  }
  return counts;
}

class Assessor {
 public:
  Assessor(const Job& job, const Observed& observed, absl::Time now)
      : job_(job), observed_(observed), now_(now), status_(At(job.object, "status")) {}

  Assessment Run(const absl::Status& validity) && {
    if (!HasFinished(job_.object)) Advance(validity);
    CountReplicas("Launcher", observed_.launchers);
    CountReplicas("Worker", observed_.workers);
    if (Holds("Succeeded")) status_["replicaStatuses"]["Launcher"]["succeeded"] = 1;
    return {std::move(status_), std::move(events_), again_};
  }

 private:
  void Advance(const absl::Status& validity) {
    if (Get("Created").is_null()) Set("Created", true, "MPIJobCreated", "The job is accepted");
    const Json& launcher = observed_.launcher_job;
    if (kube::Is(launcher, "Complete"))
      return Finish("Succeeded", "MPIJobSucceeded", "The launcher has succeeded");
    if (kube::Is(launcher, "Failed")) {
      const Json& failed = kube::Condition(launcher, "Failed");
      return Fail(Text(failed, "reason", "MPIJobFailed"), Text(failed, "message"));
    }
    // A bad edit does not end a job that is running.
    if (!validity.ok() && !Holds("Running"))
      return Finish("Failed", kValidationError, std::string(validity.message()));
    if (job_.suspended) return Suspend();
    if (Holds("Suspended")) Set("Suspended", false, "MPIJobResumed", "The job is resumed");
    if (!status_.contains("startTime")) status_["startTime"] = kube::Timestamp(now_);
    if (!FailIfHopeless()) DescribeProgress();
  }

  void Suspend() {
    Withdraw("Running", "MPIJobSuspended");
    Drop("Restarting");
    Set("Suspended", true, "MPIJobSuspended", "The job is suspended");
    // The deadline counts from the resumption.
    status_.erase("startTime");
  }

  bool FailIfHopeless() {
    const int64_t seconds = Number(job_.policy, "activeDeadlineSeconds", -1);
    if (seconds >= 0 && HasCome(kube::TimeAt(status_, "startTime") + absl::Seconds(seconds))) {
      Fail("DeadlineExceeded", Cat("The job has been active for over ", Count(seconds, "second")));
      return true;
    }
    for (const Json* pod : LeavingPods(job_, observed_)) {
      if (!HasCome(kube::TimeAt(*pod, "metadata.deletionTimestamp") + kWaitForDeletion)) continue;
      Fail("PodLost", Cat("Pod ", kube::NameOf(*pod),
                          " has been deleted and does not go away; its node may be down"));
      return true;
    }
    // Another try of the launcher would wait for that worker for ever.
    const Failure lost = LostWorker(job_, observed_);
    const auto has_succeeded = [](const Json& pod) { return PhaseOf(pod) == "Succeeded"; };
    if (!lost || std::ranges::any_of(observed_.launchers, has_succeeded)) return false;
    const Failure launcher = LauncherFailure(observed_);
    const bool has_told = launcher && launcher.time >= lost.time - kWaitForLauncher;
    const bool may_tell = !has_told && std::ranges::any_of(observed_.launchers, IsRunning);
    const absl::Duration patience = lost.may_be_meant ? absl::Minutes(5) : kWaitForLauncher;
    if (may_tell && !HasCome(lost.time + patience)) return false;
    Fail("WorkerFailed", "A worker has ended, and is not restarted");
    return true;
  }

  void DescribeProgress() {
    const auto works = [this](const Json& pod) { return IsRunning(pod) && IsWanted(job_, pod); };
    if (std::ranges::any_of(observed_.launchers, IsRunning) &&
        std::ranges::count_if(observed_.workers, works) == job_.workers) {
      Set("Running", true, "MPIJobRunning", "All pods are running");
    } else if (const std::string how = Disruption(job_, observed_); !how.empty()) {
      Set("Running", false, kDisrupted, how, /*is_warning=*/true);
    } else if (const std::string why = Obstacle(observed_); !why.empty() && AwaitsAllPods()) {
      Set("Running", false, "PodPending", why, /*is_warning=*/true);
    }
    // This condition keeps the cause, for a Job deletes a pod that has been restarted too often.
    if (const Failure failure = NewLauncherFailure()) {
      const auto runs_again = [](const Json& pod) {
        return IsRunning(pod) && kube::Is(pod, "Ready");
      };
      Set("Restarting", std::ranges::none_of(observed_.launchers, runs_again), "LauncherFailed",
          Joined(failure.words, WorkerFailures(job_, observed_)), /*is_warning=*/true);
    }
  }

  // A job that is running does without a worker that has been added.
  bool AwaitsAllPods() const { return !Holds("Running") || !Get("Restarting").is_null(); }

  // How a pod took its deletion must not replace the cause for which it was deleted.
  Failure NewLauncherFailure() const {
    Failure failure = LauncherFailure(observed_);
    return failure.is_leaving && !Get("Restarting").is_null() ? Failure() : failure;
  }

  void Fail(const std::string& reason, const std::string& summary) {
    const Failure launcher = NewLauncherFailure();
    const std::string workers = WorkerFailures(job_, observed_);
    std::string causes = launcher ? launcher.words : Text(Get("Restarting"), "message");
    if (causes.find(workers) == std::string::npos) causes = Joined(causes, workers);
    // By now that pod may have gone, and another have its name.
    if (Text(Get("Running"), "reason") == kDisrupted) {
      causes = Joined(causes, Text(Get("Running"), "message"));
    } else {
      causes = Joined(causes, Disruption(job_, observed_));
    }
    if (causes.empty()) causes = Obstacle(observed_);
    Finish("Failed", reason, Cat(summary, causes.empty() ? "" : ": ", causes));
  }

  void Finish(const char* type, const std::string& reason, const std::string& message) {
    Withdraw("Running", Cat("MPIJob", type));
    Drop("Restarting");
    Set(type, true, reason, message, /*is_warning=*/type == std::string_view("Failed"));
    status_["completionTime"] = kube::Timestamp(now_);
  }

  // How pods have ended stays on record when those of a finished job are removed.
  void CountReplicas(const char* type, const std::vector<Json>& pods) {
    Json counts = Tally(pods);
    Json& recorded = status_["replicaStatuses"][type];
    for (const char* key : {"succeeded", "failed"}) {
      if (HasFinished(job_.object) && Number(recorded, key) > Number(counts, key))
        counts[key] = recorded[key];
    }
    recorded = std::move(counts);
  }

  bool HasCome(absl::Time time) {
    if (time > now_) again_ = std::min(again_, time);
    return time <= now_;
  }

  const Json& Get(const char* type) const {
    return kube::Find(At(status_, "conditions"), "type", type);
  }
  bool Holds(const char* type) const { return Text(Get(type), "status") == "True"; }

  void Drop(const char* type) {
    std::erase_if(Conditions(), [type](const Json& each) { return Text(each, "type") == type; });
  }

  void Withdraw(const char* type, const std::string& reason) {
    Write(type, false, reason, "The job is not running");
  }

  void Set(const char* type, bool holds, const std::string& reason, const std::string& message,
           bool is_warning = false) {
    if (Text(Get(type), "message") != message) events_.push_back({is_warning, reason, message});
    Write(type, holds, reason, message);
  }

  // Tools take the last condition for the job's state, so those that do not hold go first.
  void Write(const char* type, bool holds, const std::string& reason, const std::string& message) {
    const Json old = Get(type);
    const char* value = holds ? "True" : "False";
    const bool stays = Text(old, "status") == value;
    if (stays && Text(old, "reason") == reason && Text(old, "message") == message) return;
    const std::string now = kube::Timestamp(now_);
    Drop(type);
    Conditions().insert(
        holds ? Conditions().end() : Conditions().begin(),
        Json{{"type", type},
             {"status", value},
             {"reason", reason},
             {"message", message},
             {"lastUpdateTime", now},
             {"lastTransitionTime", stays ? Text(old, "lastTransitionTime", now.c_str()) : now}});
  }

  Json::array_t& Conditions() {
    return status_.emplace("conditions", Json::array()).first->get_ref<Json::array_t&>();
  }

  const Job& job_;
  const Observed& observed_;
  const absl::Time now_;
  Json status_;
  std::vector<Event> events_;
  absl::Time again_ = absl::InfiniteFuture();
};

}  // namespace

Assessment Assess(const Job& job, const Observed& observed, const absl::Status& validity,
                  absl::Time now) {
  return Assessor(job, observed, now).Run(validity);
}

}  // namespace muster::mpijob
