#include "operator/mpijob/objects.h"

namespace muster::mpijob {

Json HostsConfig(const Job& job, const std::vector<Json>& workers) {
  const std::string domain = Cat(".", job.name, ".", job.space, ".svc");
  const std::string slots = Cat(job.implementation == "OpenMPI" ? " slots=" : ":", job.slots);
  std::string hosts;
  std::string script = "#!/bin/sh\n";
  if (job.launcher_is_worker) {
    hosts += Cat(job.LauncherName(), domain, slots, "\n");
    script += Cat("echo ", job.LauncherName(), domain, "\n");
  }
  for (int64_t index = 0; index < job.workers; ++index)
    hosts += Cat(job.WorkerName(index), domain, slots, "\n");
  for (const Json& pod : workers) {
    if (IsRunning(pod) && IsWanted(job, pod))
      script += Cat("echo ", kube::NameOf(pod), domain, "\n");
  }
  Json config = job.NewObject(job.ConfigName());
  config["data"] = {{"hostfile", hosts}, {"discover_hosts.sh", script}};
  return config;
}

Json Secret(const Job& job) {
  constexpr char kNoKey[] = "# Muster's ssh needs no key.\n";
  Json secret = job.NewObject(job.SecretName());
  secret["stringData"] = {{"ssh-privatekey", kNoKey}, {"ssh-publickey", kNoKey}};
  secret["immutable"] = true;
  return secret;
}

Json HostsService(const Job& job) {
  Json service = job.NewObject(job.name);
  service["spec"] = {
      {"clusterIP", "None"}, {"selector", job.Labels()}, {"publishNotReadyAddresses", true}};
  return service;
}

Json ControllerService(const Job& job) {
  Json service = job.NewObject(job.ControllerName());
  service["spec"] = {{"selector", job.Labels()}, {"publishNotReadyAddresses", true}};
  service["spec"]["selector"][kRoleLabel] = "launcher";
  // By this name, a service mesh leaves the traffic as it is.
  service["spec"]["ports"].push_back(
      {{"name", "tcp-muster"}, {"port", kServicePort}, {"targetPort", job.ControllerPort()}});
  return service;
}

}  // namespace muster::mpijob
