#include "operator/mpijob/job.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cstdlib>

#include "common/check.h"

namespace muster::mpijob {
namespace {

// The API server may have any CRD, ours or another, so nothing is left to its schema.
class Fields {
 public:
  Fields(const Json& object, std::string prefix) : object_(object), prefix_(std::move(prefix)) {}

  absl::Status Wrong(std::string_view path, std::string_view rule) const {
    return absl::InvalidArgumentError(Cat(prefix_, path, " must ", rule));
  }

  // Each of these accepts a field that is absent.
  absl::Status OneOf(const char* path, const std::vector<std::string>& words) const {
    const std::string word = Text(object_, path);
    if (word.empty() || std::ranges::count(words, word) != 0) return absl::OkStatus();
    return Wrong(path, Cat("be ", absl::StrJoin(words, " or "), ", not '", word, "'"));
  }

  absl::Status Between(const char* path, int64_t least, int64_t most) const {
    const int64_t number = Number(object_, path, least);
    if (least <= number && number <= most) return absl::OkStatus();
    return Wrong(path, least == most ? Cat("be ", least) : Cat("be from ", least, " to ", most));
  }

  absl::Status OfType(Json::value_t type, std::initializer_list<const char*> paths) const {
    for (const char* path : paths) {
      if (const Json& value = At(object_, path); !value.is_null() && value.type() != type)
        return Wrong(path, type == Json::value_t::array ? "be a list" : "be a map");
    }
    return absl::OkStatus();
  }

 private:
  const Json& object_;
  std::string prefix_;
};

// Of a template, only what is changed here. The API server judges the rest, in the pods.
absl::Status CheckReplicas(const Json& replicas, const char* type, int64_t least, int64_t most) {
  constexpr Json::value_t kMap = Json::value_t::object;
  constexpr Json::value_t kList = Json::value_t::array;
  const std::string prefix = Cat("spec.mpiReplicaSpecs.", type, ".");
  const Fields fields(replicas, prefix);
  MUSTER_RETURN_IF_ERROR(fields.Between("replicas", least, most));
  MUSTER_RETURN_IF_ERROR(
      fields.Between("template.spec.terminationGracePeriodSeconds", 0, INT32_MAX));
  MUSTER_RETURN_IF_ERROR(fields.OneOf("restartPolicy", {"Never", "OnFailure"}));
  MUSTER_RETURN_IF_ERROR(
      fields.OfType(kMap, {"template.metadata", "template.metadata.labels",
                           "template.metadata.annotations", "template.spec.dnsConfig"}));
  MUSTER_RETURN_IF_ERROR(
      fields.OfType(kList, {"template.spec.initContainers", "template.spec.volumes",
                            "template.spec.imagePullSecrets", "template.spec.dnsConfig.searches"}));
  for (const char* path : {"template.spec.serviceAccountName", "template.spec.serviceAccount"}) {
    // It becomes a part of a URL.
    const std::string name = Text(replicas, path);
    if (name.starts_with('.') ||
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") != std::string::npos)
      return fields.Wrong(path, "have only small letters, digits, dots and hyphens");
  }
  const Json& containers = At(replicas, "template.spec.containers");
  if (!containers.is_array() || containers.empty() || !containers[0].is_object())
    return fields.Wrong("template.spec.containers", "have a container");
  const Fields first(containers[0], prefix + "template.spec.containers[0].");
  MUSTER_RETURN_IF_ERROR(first.OfType(kMap, {"lifecycle"}));
  return first.OfType(kList, {"command", "args", "env", "volumeMounts"});
}

absl::Status CheckName(const Job& job) {
  constexpr size_t kLongestLabel = 63;
  const Fields fields(job.object, "");
  const std::string longest =
      job.workers > 0 ? job.WorkerName(job.workers - 1) : job.LauncherName();
  if (longest.size() > kLongestLabel)
    return fields.Wrong("metadata.name", Cat("be shorter: ", longest, " has over 63 characters"));
  if (job.name[0] < 'a' || job.name.find('.') != std::string::npos)
    return fields.Wrong("metadata.name",
                        "begin with a letter and have no dot, as a Service's does");
  return absl::OkStatus();
}

}  // namespace

Job::Job(const Json& mpi_job)
    : object(mpi_job),
      policy(At(object, "spec.runPolicy")),
      launcher(At(object, "spec.mpiReplicaSpecs.Launcher")),
      worker(At(object, "spec.mpiReplicaSpecs.Worker")),
      name(kube::NameOf(object)),
      space(Text(object, "metadata.namespace")),
      uid(Text(object, "metadata.uid")),
      implementation(Text(object, "spec.mpiImplementation", "OpenMPI")),
      workers(Number(worker, "replicas")),
      slots(Number(object, "spec.slotsPerWorker", 1)),
      suspended(At(policy, "suspend") == true),
      launcher_is_worker(At(object, "spec.runLauncherAsWorker") == true),
      launcher_waits(Text(object, "spec.launcherCreationPolicy") == "WaitForWorkersReady") {}

absl::Status Job::Check() const {
  // A host file of more would not fit into a ConfigMap.
  constexpr int64_t kMostWorkers = 10000;
  constexpr int64_t kMostSlots = 16384;  // An agent's.
  const Fields spec(At(object, "spec"), "spec.");
  if (launcher.is_null()) return spec.Wrong("mpiReplicaSpecs", "have a Launcher");
  for (const auto& [type, unused] : At(object, "spec.mpiReplicaSpecs").items()) {
    if (type != "Launcher" && type != "Worker")
      return spec.Wrong("mpiReplicaSpecs", Cat("have only Launcher and Worker, not '", type, "'"));
  }
  MUSTER_RETURN_IF_ERROR(CheckReplicas(launcher, "Launcher", 1, 1));
  if (!worker.is_null()) MUSTER_RETURN_IF_ERROR(CheckReplicas(worker, "Worker", 0, kMostWorkers));
  MUSTER_RETURN_IF_ERROR(spec.Between("slotsPerWorker", 0, kMostSlots));
  MUSTER_RETURN_IF_ERROR(spec.OneOf("mpiImplementation", {"OpenMPI", "Intel", "MPICH"}));
  MUSTER_RETURN_IF_ERROR(
      spec.OneOf("launcherCreationPolicy", {"AtStartup", "WaitForWorkersReady"}));
  MUSTER_RETURN_IF_ERROR(spec.OneOf("runPolicy.cleanPodPolicy", {"None", "Running", "All"}));
  for (const char* path : {"runPolicy.ttlSecondsAfterFinished", "runPolicy.activeDeadlineSeconds",
                           "runPolicy.backoffLimit", "runPolicy.schedulingPolicy.minAvailable"})
    MUSTER_RETURN_IF_ERROR(spec.Between(path, 0, INT32_MAX));
  return CheckName(*this);
}

// On the host's network, pods that have the same port cannot share a node.
int Job::ControllerPort() const {
  constexpr unsigned kPairs = 3000;
  constexpr char kField[] = "template.spec.hostNetwork";
  if (At(launcher, kField) != true && At(worker, kField) != true) return kServicePort;
  return kServicePort - 2 * static_cast<int>(std::strtoul(uid.c_str(), nullptr, 16) % kPairs);
}

Json Job::Labels() const {
  // Kueue finds a job's pods by the first two.
  return {{"training.kubeflow.org/operator-name", "mpi-operator"},
          {kJobNameLabel, name},
          {kUidLabel, uid}};
}

Json Job::NewObject(const std::string& object_name) const {
  const Json owner = {{"apiVersion", kMpiJobs.api_version},
                      {"kind", kMpiJobs.kind},
                      {"name", name},
                      {"uid", uid},
                      {"controller", true},
                      {"blockOwnerDeletion", true}};
  return {
      {"metadata",
       {{"name", object_name}, {"labels", Labels()}, {"ownerReferences", Json::array({owner})}}}};
}

bool IsWanted(const Job& job, const Json& worker) {
  const std::string name = kube::NameOf(worker);
  int64_t index = 0;
  return absl::SimpleAtoi(name.substr(name.rfind('-') + 1), &index) && index < job.workers;
}

}  // namespace muster::mpijob
