#include "operator/reconciler.h"

#include <absl/time/clock.h>

#include "common/check.h"
#include "common/log.h"
#include "operator/credentials.h"
#include "operator/mpijob/pod_group.h"

namespace muster::mpijob {

absl::StatusOr<absl::Time> Reconciler::Reconcile(const std::string& key) {
  constexpr char kManager[] = "kubeflow.org/mpi-operator";
  const std::vector<Json> found = CacheOf(kMpiJobs)->Group(key);
  // The garbage collector removes what a deleted job owns.
  if (found.empty() || kube::IsLeaving(found[0])) return absl::InfiniteFuture();
  const Job job(found[0]);
  if (Text(job.policy, "managedBy", kManager) != kManager) return absl::InfiniteFuture();

  const absl::Status validity = job.Check();
  Plan plan = Decide(job, Observe(job, key), settings_, validity, absl::Now());
  absl::Status outcome;
  for (Action& action : plan.actions) {
    outcome = Perform(job, std::move(action));
    if (!outcome.ok()) break;
  }
  // The status must count the pods that have just been made.
  const absl::Status& verdict = absl::IsInvalidArgument(outcome) ? outcome : validity;
  const Assessment assessment =
      plan.actions.empty()
          ? std::move(plan.assessment)
          : Decide(job, Observe(job, key), settings_, verdict, absl::Now()).assessment;
  if (!assessment.status.contains("completionTime")) {
    if (!validity.ok()) Record(job, {true, kValidationError, Cat(validity.message())}, "");
    if (!outcome.ok()) Record(job, {true, "RequestFailed", Cat(outcome.message())}, "");
  }
  outcome.Update(Publish(job, assessment));
  if (!outcome.ok()) return outcome;
  return assessment.again;
}

kube::Cache* Reconciler::CacheOf(const kube::Resource& resource) const {
  for (kube::Cache& cache : caches_) {
    if (cache.resource() == resource) return &cache;
  }
  return nullptr;
}

Observed Reconciler::Observe(const Job& job, const std::string& key) const {
  const auto all = [&](const kube::Resource& resource) {
    const kube::Cache* cache = CacheOf(resource);
    std::vector<Json> objects = cache == nullptr ? std::vector<Json>() : cache->Group(key);
    std::erase_if(
        objects, [&](const Json& each) { return kube::Tag(each, "labels", kUidLabel) != job.uid; });
    return objects;
  };
  const auto one = [&](const kube::Resource& resource, const std::string& name) -> Json {
    return kube::Find(all(resource), "metadata.name", name);
  };
  Observed observed{.config = one(kube::kConfigMaps, job.ConfigName()),
                    .hosts_service = one(kube::kServices, job.name),
                    .controller_service = one(kube::kServices, job.ControllerName()),
                    .pod_group = one(PodGroups(settings_), job.name),
                    .launcher_job = one(kube::kJobs, job.LauncherName())};
  for (Json& pod : all(kube::kPods)) {
    const bool is_worker = kube::Tag(pod, "labels", kRoleLabel) == "worker";
    (is_worker ? observed.workers : observed.launchers).push_back(std::move(pod));
  }
  return observed;
}

absl::Status Reconciler::Perform(const Job& job, Action action) {
  const std::string name = kube::NameOf(action.object);
  const std::string path = kube::PathOf(action.resource, job.space, name);
  const auto named = [&](const char* verb, const absl::Status& status, bool is_verdict) {
    if (status.ok()) return status;
    return absl::Status(
        is_verdict ? status.code() : absl::StatusCode::kUnavailable,
        Cat("cannot ", verb, " ", action.resource.kind, " ", name, ": ", status.message()));
  };
  // Only the refusal of a new object says anything about the job's spec.
  if (action.verb == Action::Verb::kCreate)
    return named("create", Create(action.resource, job.space, std::move(action.object)), true);
  if (action.verb == Action::Verb::kPatch)
    return named("change", Write(action.resource, "PATCH", path, action.object), false);
  return named("delete", Delete(action.resource, path, action.object), false);
}

absl::Status Reconciler::Create(const kube::Resource& resource, const std::string& space,
                                Json object) {
  if (resource == kube::kSecrets) {
    const auto credentials = NewCredentials();
    if (!credentials.ok()) return credentials.status();
    object["data"] = *credentials;
  }
  if (resource == kube::kPods) MUSTER_RETURN_IF_ERROR(AddPullSecrets(space, object["spec"]));
  if (resource == kube::kJobs)
    MUSTER_RETURN_IF_ERROR(AddPullSecrets(space, object["spec"]["template"]["spec"]));
  // Otherwise a misspelt field of a template would be dropped in silence.
  const absl::Status status =
      Write(resource, "POST", kube::PathOf(resource, space) + "?fieldValidation=Strict", object);
  return resource == kube::kSecrets && absl::IsAlreadyExists(status) ? absl::OkStatus() : status;
}

// Kubernetes gives a pod the secrets of its account only if it lists none itself.
absl::Status Reconciler::AddPullSecrets(const std::string& space, Json& pod) {
  if (settings_.pull_secrets.empty()) return absl::OkStatus();
  Json& secrets = pod["imagePullSecrets"];
  if (secrets.empty()) {
    const std::string name =
        Text(pod, "serviceAccountName", Text(pod, "serviceAccount", "default").c_str());
    const absl::StatusOr<Json> account =
        client_.Call("GET", kube::PathOf(kube::kServiceAccounts, space, name));
    if (!account.ok()) return account.status();
    secrets = At(*account, "imagePullSecrets");
  }
  for (const std::string& name : settings_.pull_secrets) {
    if (kube::Find(secrets, "name", name).is_null()) secrets.push_back({{"name", name}});
  }
  return absl::OkStatus();
}

absl::Status Reconciler::Delete(const kube::Resource& resource, const std::string& path,
                                const Json& object) {
  log::Debug("DELETE ", path);
  const Json options = {{"propagationPolicy", "Background"},
                        {"preconditions", {{"uid", At(object, "metadata.uid")}}}};
  absl::StatusOr<Json> answer = client_.Call("DELETE", path, options);
  if (answer.ok() && kube::IsLeaving(*answer)) {
    CacheOf(resource)->Remember(*std::move(answer));
  } else if (answer.ok() || absl::IsNotFound(answer.status()) || absl::IsAborted(answer.status())) {
    CacheOf(resource)->Forget(object);
  } else {
    return answer.status();
  }
  return absl::OkStatus();
}

absl::Status Reconciler::Write(const kube::Resource& resource, const char* method,
                               const std::string& path, const Json& body) {
  log::Debug(method, " ", path);
  absl::StatusOr<Json> answer = client_.Call(method, path, body);
  if (!answer.ok()) return answer.status();
  if (kube::Cache* cache = CacheOf(resource)) cache->Remember(*std::move(answer));
  return absl::OkStatus();
}

absl::Status Reconciler::Publish(const Job& job, const Assessment& assessment) {
  if (assessment.status == At(job.object, "status")) return absl::OkStatus();
  Json object = job.object;
  object["status"] = assessment.status;
  // It has the version that was read, so a status for a spec that has since changed is refused.
  MUSTER_RETURN_IF_ERROR(
      Write(kMpiJobs, "PUT", kube::PathOf(kMpiJobs, job.space, job.name) + "/status", object));
  for (const Event& event : assessment.events)
    Record(job, event, Text(object, "metadata.resourceVersion"));
  return absl::OkStatus();
}

// The same words on the same occasion have the same name, so retries do not repeat them.
void Reconciler::Record(const Job& job, const Event& event, const std::string& occasion) {
  const size_t hash = std::hash<std::string>()(Cat(job.uid, occasion, event.message));
  const std::string now = kube::Timestamp(absl::Now());
  const Json subject = {{"apiVersion", kMpiJobs.api_version},
                        {"kind", kMpiJobs.kind},
                        {"namespace", job.space},
                        {"name", job.name},
                        {"uid", job.uid}};
  const Json object = {{"metadata", {{"name", Cat(job.name, ".", absl::Hex(hash))}}},
                       {"involvedObject", subject},
                       {"type", event.is_warning ? "Warning" : "Normal"},
                       {"reason", event.reason},
                       {"message", event.message},
                       {"source", {{"component", "muster-operator"}}},
                       {"firstTimestamp", now},
                       {"lastTimestamp", now},
                       {"count", 1}};
  const absl::Status status =
      Write(kube::kEvents, "POST", kube::PathOf(kube::kEvents, job.space), object);
  if (absl::IsAlreadyExists(status)) return;
  log::Info(job.space, "/", job.name, ": ", event.reason, ": ", event.message);
  if (!status.ok()) log::Warning("cannot record that event: ", status.message());
}

}  // namespace muster::mpijob
