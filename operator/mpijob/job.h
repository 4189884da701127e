// An MPIJob with its defaults filled in, and the names and labels of what belongs to it.
#pragma once

#include <absl/status/status.h>

#include <vector>

#include "common/text.h"
#include "operator/kube/object.h"

namespace muster::mpijob {

using kube::At;
using kube::Json;
using kube::Number;
using kube::Text;

constexpr kube::Resource kMpiJobs{"kubeflow.org/v2beta1", "MPIJob", "mpijobs"};

constexpr char kJobNameLabel[] = "training.kubeflow.org/job-name";
constexpr char kRoleLabel[] = "training.kubeflow.org/job-role";
constexpr char kIndexLabel[] = "training.kubeflow.org/replica-index";
// It tells a job's objects from those of an earlier job of the same name.
constexpr char kUidLabel[] = "muster/mpijob-uid";

// That of the controller's Service. It is below the ports of NodePort Services and of outgoing
// connections, and clear of PyTorch's.
constexpr int kServicePort = 27710;

// It refers to `object`, which need not be valid.
struct Job {
  explicit Job(const Json& mpi_job);

  // Names the first field that is wrong.
  absl::Status Check() const;

  std::string LauncherName() const { return name + "-launcher"; }
  std::string WorkerName(int64_t index) const { return Cat(name, "-worker-", index); }
  std::string ConfigName() const { return name + "-config"; }
  std::string ControllerName() const { return name + "-muster"; }
  // The operator may not read Secrets, so the name alone must show whose it is.
  std::string SecretName() const { return Cat(name, "-muster-", uid.substr(0, 8)); }

  // What the sidecars listen on.
  int ControllerPort() const;
  int AgentPort() const { return ControllerPort() + 1; }

  // In the template, the one in which ranks run. Null if there is none.
  const Json& WorkersContainer() const {
    const Json& containers = At(worker, "template.spec.containers");
    return containers.is_array() && !containers.empty() ? containers[0] : containers;
  }

  Json Labels() const;
  // An object that has only its name, and the marks of belonging to this job.
  Json NewObject(const std::string& object_name) const;

  const Json& object;
  const Json& policy;
  const Json& launcher;  // These two have `replicas`, `restartPolicy` and `template`.
  const Json& worker;
  std::string name;
  std::string space;
  std::string uid;
  std::string implementation;
  int64_t workers;
  int64_t slots;
  bool suspended;
  bool launcher_is_worker;
  bool launcher_waits;
};

// What exists of a job. An object that does not is null.
struct Observed {
  Json config;
  Json hosts_service;
  Json controller_service;
  Json pod_group;
  Json launcher_job;
  std::vector<Json> launchers;  // Pods.
  std::vector<Json> workers;
};

inline std::string PhaseOf(const Json& pod) { return Text(pod, "status.phase"); }
// It holds resources, or may yet.
inline bool IsActive(const Json& pod) {
  return PhaseOf(pod) != "Succeeded" && PhaseOf(pod) != "Failed";
}
inline bool IsRunning(const Json& pod) {
  return PhaseOf(pod) == "Running" && !kube::IsLeaving(pod);
}
inline bool HasFinished(const Json& mpi_job) {
  return kube::Is(mpi_job, "Succeeded") || kube::Is(mpi_job, "Failed");
}

// Not one that is left from a larger count.
bool IsWanted(const Job& job, const Json& worker);

}  // namespace muster::mpijob
