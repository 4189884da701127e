#include "operator/mpijob/plan.h"

#include <algorithm>
#include <set>

#include "operator/mpijob/objects.h"
#include "operator/mpijob/pod_group.h"
#include "operator/mpijob/pods.h"

namespace muster::mpijob {
namespace {

// A large job is made in rounds, between which it may be suspended or get its status.
constexpr size_t kActionsInOneRound = 100;
constexpr size_t kPodBytesInOneRound = 1 << 20;

class Planner {
 public:
  Planner(const Job& job, const Observed& observed, const Settings& settings,
          std::vector<Action>& actions)
      : job_(job), observed_(observed), settings_(settings), actions_(actions) {}

  void Run() {
    // The Secret cannot be observed. It is made before the Service, which then stands for both.
    if (observed_.controller_service.is_null()) {
      Create(kube::kSecrets, Secret(job_));
      Create(kube::kServices, ControllerService(job_));
      return;
    }
    if (observed_.hosts_service.is_null()) Create(kube::kServices, HostsService(job_));
    KeepHostFile();
    if (!settings_.gang_scheduler.empty()) KeepPodGroup();
    if (observed_.launcher_job.is_null() && MayLaunch())
      Create(kube::kJobs, LauncherJob(job_, settings_));
    KeepWorkers();
  }

  // All is made anew on resumption, from the templates as they are then.
  void RemovePods() {
    Delete(kube::kJobs, observed_.launcher_job);
    for (const Json& pod : observed_.workers) Delete(kube::kPods, pod);
    GiveBack();
  }

  void CleanUp() {
    const std::string policy = Text(job_.policy, "cleanPodPolicy", "None");
    for (const Json& pod : observed_.workers) {
      if (policy == "All" || (policy != "None" && IsActive(pod))) Delete(kube::kPods, pod);
    }
    StopLauncher();
    GiveBack();
  }

 private:
  // Suspended, a Job stops trying. It deletes a pod that is still running, though, and with it the
  // log. A pod that is past its own deadline is stopped by its kubelet, and stays.
  void StopLauncher() {
    const Json& launcher = observed_.launcher_job;
    if (launcher.is_null() || kube::Is(launcher, "Complete") || kube::Is(launcher, "Failed") ||
        At(launcher, "spec.suspend") == true)
      return;
    for (const Json& pod : observed_.launchers) {
      if (IsRunning(pod) && At(pod, "spec.activeDeadlineSeconds") != 1)
        Patch(kube::kPods, pod, "spec", {{"activeDeadlineSeconds", 1}});
    }
    if (std::ranges::none_of(observed_.launchers, IsRunning))
      Patch(kube::kJobs, launcher, "spec", {{"suspend", true}});
  }

  // A gang scheduler holds resources for a PodGroup, and a cluster has only so many addresses.
  void GiveBack() {
    Delete(PodGroups(settings_), observed_.pod_group);
    if (std::ranges::none_of(observed_.workers, IsActive))
      Delete(kube::kServices, observed_.controller_service);
  }

  void KeepHostFile() {
    Json config = HostsConfig(job_, observed_.workers);
    if (observed_.config.is_null()) return Create(kube::kConfigMaps, std::move(config));
    if (At(observed_.config, "data") != config["data"])
      Patch(kube::kConfigMaps, observed_.config, "data", config["data"]);
  }

  void KeepPodGroup() {
    Json group = PodGroup(job_, settings_);
    if (observed_.pod_group.is_null()) return Create(PodGroups(settings_), std::move(group));
    // A scheduler fills in defaults, and writes quantities in its own way.
    for (const auto& field : group["spec"].items()) {
      if (field.key() != "minResources" &&
          At(observed_.pod_group, "spec." + field.key()) != field.value())
        return Patch(PodGroups(settings_), observed_.pod_group, "spec", group["spec"]);
    }
  }

  bool MayLaunch() const {
    // Pods from before a suspension would join the new controller, or answer in its place.
    if (std::ranges::any_of(observed_.launchers, IsActive) ||
        std::ranges::any_of(observed_.workers, kube::IsLeaving))
      return false;
    const auto is_ready = [](const Json& pod) { return kube::Is(pod, "Ready"); };
    return !job_.launcher_waits ||
           std::ranges::count_if(observed_.workers, is_ready) >= job_.workers;
  }

  void KeepWorkers() {
    std::set<std::string> existing;
    for (const Json& pod : observed_.workers) {
      existing.insert(kube::NameOf(pod));
      if (!IsWanted(job_, pod)) Delete(kube::kPods, pod);
    }
    const std::string controller = Text(observed_.controller_service, "spec.clusterIP");
    const size_t pods = std::max<size_t>(kPodBytesInOneRound / job_.worker.dump().size(), 1);
    const size_t most = std::min(kActionsInOneRound, actions_.size() + pods);
    for (int64_t index = 0; index < job_.workers && actions_.size() < most; ++index) {
      if (!existing.contains(job_.WorkerName(index)))
        Create(kube::kPods, WorkerPod(job_, settings_, index, controller));
    }
  }

  void Create(const kube::Resource& resource, Json object) {
    object["apiVersion"] = resource.api_version;
    object["kind"] = resource.kind;
    actions_.push_back({Action::Verb::kCreate, resource, std::move(object)});
  }

  void Patch(const kube::Resource& resource, const Json& object, const char* key, Json value) {
    const Json metadata = {{"name", kube::NameOf(object)}, {"uid", At(object, "metadata.uid")}};
    actions_.push_back(
        {Action::Verb::kPatch, resource, {{"metadata", metadata}, {key, std::move(value)}}});
  }

  void Delete(const kube::Resource& resource, const Json& object) {
    if (!object.is_null() && !kube::IsLeaving(object))
      actions_.push_back({Action::Verb::kDelete, resource, object});
  }

  const Job& job_;
  const Observed& observed_;
  const Settings& settings_;
  std::vector<Action>& actions_;
};

}  // namespace

Plan Decide(const Job& job, const Observed& observed, const Settings& settings,
            const absl::Status& validity, absl::Time now) {
  Plan plan{.assessment = Assess(job, observed, validity, now)};
  Planner planner(job, observed, settings, plan.actions);
  // Nothing is removed before the outcome is stored, or the job could run a second time.
  if (HasFinished(job.object)) {
    const int64_t ttl = Number(job.policy, "ttlSecondsAfterFinished", -1);
    const absl::Time expiry =
        ttl < 0 ? absl::InfiniteFuture()
                : kube::TimeAt(job.object, "status.completionTime") + absl::Seconds(ttl);
    // Of an invalid job, the pods that could be made have never run anything.
    if (expiry <= now ||
        Text(kube::Condition(job.object, "Failed"), "reason") == kValidationError) {
      planner.RemovePods();
    } else {
      planner.CleanUp();
      plan.assessment.again = expiry;
    }
  } else if (plan.assessment.status.contains("completionTime")) {
    return plan;
  } else if (job.suspended) {
    planner.RemovePods();
  } else if (validity.ok()) {
    planner.Run();
  }
  return plan;
}

}  // namespace muster::mpijob
