#include "operator/mpijob/failures.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>

#include <algorithm>

namespace muster::mpijob {
namespace {

// ": MESSAGE", or nothing. A long one keeps its end, where a log has the cause.
std::string Detail(const Json& state) {
  constexpr size_t kLongest = 600;
  const std::string text(absl::StripAsciiWhitespace(Text(state, "message")));
  if (text.size() <= kLongest) return text.empty() ? "" : ": " + text;
  size_t start = text.size() - kLongest;
  while ((text[start] & 0xc0) == 0x80) ++start;  // Not within a character of UTF-8.
  return ": ..." + text.substr(start);
}

Failure FailureOfContainer(const Json& pod, const Json& container) {
  const Json& current = At(container, "state.terminated");
  const Json& last = At(container, "lastState.terminated");
  // In a pod that is being deleted, the current try was cut short.
  const Json& end = current.is_null() || (kube::IsLeaving(pod) && !last.is_null()) ? last : current;
  const int64_t status = Number(end, "exitCode");
  if (status == 0) return {};
  const std::string how = Text(end, "reason") == "OOMKilled" ? "ran out of memory (OOMKilled)"
                                                             : Cat("exited with status ", status);
  return {Cat("container ", Text(container, "name"), " of pod ", kube::NameOf(pod), " ", how,
              Detail(end)),
          kube::TimeAt(end, "finishedAt")};
}

Failure FailureOfPod(const Json& pod) {
  const Json& status = At(pod, "status");
  if (PhaseOf(pod) == "Succeeded") return {};
  const bool failed = PhaseOf(pod) == "Failed";
  // Such as an eviction, of which the containers' ends are only the result.
  if (failed && status.contains("reason")) {
    return {
        Cat("pod ", kube::NameOf(pod), " failed (", Text(status, "reason"), ")", Detail(status)),
        std::max(kube::TimeAt(kube::Condition(pod, "Ready"), "lastTransitionTime"),
                 kube::TimeAt(pod, "metadata.creationTimestamp"))};
  }
  for (const Json& container : At(status, "containerStatuses")) {
    if (Failure failure = FailureOfContainer(pod, container)) return failure;
  }
  // Sidecars are among these, and a running pod is none the worse for their restarts.
  if (PhaseOf(pod) == "Running") return {};
  // The last to start comes first, since its failure is what stops those before it.
  const Json& containers = At(status, "initContainerStatuses");
  for (auto each = containers.rbegin(); each != containers.rend(); ++each) {
    if (Failure failure = FailureOfContainer(pod, *each)) return failure;
  }
  return {failed ? Cat("pod ", kube::NameOf(pod), " failed") : ""};
}

// Another container, such as a proxy, may keep the pod running without it.
bool HasEnded(const Job& job, const Json& worker) {
  const Json& ranks = kube::Find(At(worker, "status.containerStatuses"), "name",
                                 At(job.WorkersContainer(), "name"));
  const Json& end = At(ranks, "state.terminated");
  const std::string policy = Text(job.worker, "restartPolicy", "Never");
  return !IsActive(worker) ||
         (!end.is_null() &&
          (policy == "Never" || (policy == "OnFailure" && At(end, "exitCode") == 0)));
}

// One that ends without a failure, as when its node shuts down, is missing all the same.
Failure FailureOfWorker(const Job& job, const Json& pod) {
  if (Failure failure = FailureOfPod(pod); failure || !HasEnded(job, pod)) return failure;
  absl::Time end = kube::TimeAt(pod, "metadata.creationTimestamp");
  for (const Json& container : At(pod, "status.containerStatuses"))
    end = std::max(end, kube::TimeAt(container, "state.terminated.finishedAt"));
  return {.words = Cat("pod ", kube::NameOf(pod), " has ended before the launcher"),
          .time = end,
          .may_be_meant = true};
}

std::string ObstacleOfPod(const Json& pod) {
  const Json& scheduled = kube::Condition(pod, "PodScheduled");
  if (Text(scheduled, "reason") == "Unschedulable")
    return Cat("pod ", kube::NameOf(pod), " has no node", Detail(scheduled));
  for (const char* list : {"status.initContainerStatuses", "status.containerStatuses"}) {
    for (const Json& container : At(pod, list)) {
      const Json& waiting = At(container, "state.waiting");
      // The ordinary steps of starting have no message.
      if (Text(waiting, "message").empty()) continue;
      return Cat("container ", Text(container, "name"), " of pod ", kube::NameOf(pod),
                 " cannot start (", Text(waiting, "reason"), ")", Detail(waiting));
    }
  }
  return "";
}

}  // namespace

Failure LauncherFailure(const Observed& observed) {
  Failure latest;
  for (const Json& pod : observed.launchers) {
    // The pods of a Job that a suspension has deleted did not fail: they were stopped.
    const Json& owner = At(observed.launcher_job, "metadata.uid");
    if (kube::Find(At(pod, "metadata.ownerReferences"), "uid", owner).is_null()) continue;
    Failure failure = FailureOfPod(pod);
    failure.is_leaving = kube::IsLeaving(pod);
    if (failure && failure.time >= latest.time) latest = std::move(failure);
  }
  return latest;
}

Failure LostWorker(const Job& job, const Observed& observed) {
  Failure first;
  for (const Json& pod : observed.workers) {
    if (!HasEnded(job, pod) || kube::IsLeaving(pod) || !IsWanted(job, pod)) continue;
    Failure failure = FailureOfWorker(job, pod);
    if (!first || failure.time < first.time) first = std::move(failure);
  }
  return first;
}

std::string WorkerFailures(const Job& job, const Observed& observed) {
  constexpr size_t kShown = 3;
  std::vector<std::string> all;
  for (const Json& pod : observed.workers) {
    if (kube::IsLeaving(pod)) continue;
    if (Failure failure = FailureOfWorker(job, pod)) all.push_back(std::move(failure.words));
  }
  if (const size_t count = all.size(); count > kShown) {
    all.resize(kShown);
    all.push_back(Cat("and ", Count(count - kShown, "more worker")));
  }
  return absl::StrJoin(all, "; ");
}

std::vector<const Json*> LeavingPods(const Job& job, const Observed& observed) {
  std::vector<const Json*> leaving;
  for (const Json& pod : observed.launchers) {
    if (kube::IsLeaving(pod) && IsActive(pod)) leaving.push_back(&pod);
  }
  for (const Json& pod : observed.workers) {
    if (kube::IsLeaving(pod) && IsWanted(job, pod)) leaving.push_back(&pod);
  }
  return leaving;
}

std::string Disruption(const Job& job, const Observed& observed) {
  for (const Json* pod : LeavingPods(job, observed)) {
    if (!kube::Is(*pod, "DisruptionTarget")) continue;
    const Json& condition = kube::Condition(*pod, "DisruptionTarget");
    return Cat("pod ", kube::NameOf(*pod), " was removed (", Text(condition, "reason"), ")",
               Detail(condition));
  }
  return "";
}

std::string Obstacle(const Observed& observed) {
  for (const std::vector<Json>* pods : {&observed.launchers, &observed.workers}) {
    for (const Json& pod : *pods) {
      if (PhaseOf(pod) != "Pending") continue;
      if (std::string obstacle = ObstacleOfPod(pod); !obstacle.empty()) return obstacle;
    }
  }
  return "";
}

}  // namespace muster::mpijob
