#include "operator/mpijob/pods.h"

#include <absl/strings/str_join.h>

#include <set>

#include "operator/mpijob/pod_group.h"

namespace muster::mpijob {
namespace {

constexpr char kTools[] = "/.muster/tools";
constexpr char kRunDirectory[] = "/.muster/run";
constexpr char kCertificates[] = "/.muster/tls";
constexpr char kHostFile[] = "/etc/mpi/hostfile";
// Templates mount these two by name.
constexpr char kHostsVolume[] = "mpi-job-config";
constexpr char kKeysVolume[] = "ssh-auth";

std::string Tool(const char* name) { return Cat(kTools, "/bin/", name); }

// A mount of the user's at the same place stays.
void Mount(Json& container, const std::string& volume, const std::string& path, bool read_only,
           const std::string& sub_path = "") {
  if (!kube::Find(At(container, "volumeMounts"), "mountPath", path).is_null()) return;
  Json mount = {{"name", volume}, {"mountPath", path}, {"readOnly", read_only}};
  if (!sub_path.empty()) mount["subPath"] = sub_path;
  container["volumeMounts"].push_back(std::move(mount));
}

void PlaceTool(Json& container, const char* name, const char* directory) {
  Mount(container, "muster-tools", Cat(directory, "/", name), /*read_only=*/true,
        Cat("bin/", name));
}

Json Item(const std::string& key, const char* path) { return {{"key", key}, {"path", path}}; }

void SetVariable(Json& container, const char* name, const std::string& value) {
  const Json variable = {{"name", name}, {"value", value}};
  for (Json& each : container["env"]) {
    if (Text(each, "name") != name) continue;
    each = variable;
    return;
  }
  container["env"].push_back(variable);
}

// Builds one pod. Ranks, and the launcher's command, run in the user's first container.
class PodBuilder {
 public:
  PodBuilder(const Job& job, const Settings& settings, const Json& replicas, std::string name)
      : job_(job),
        settings_(settings),
        name_(std::move(name)),
        spec_(At(replicas, "template.spec")),
        main_(spec_["containers"][0]) {
    for (const char* key : {"labels", "annotations", "finalizers"}) {
      if (const Json& value = At(replicas, Cat("template.metadata.", key)); !value.is_null())
        metadata_[key] = value;
    }
  }

  Json& main() { return main_; }
  Json Build() {
    InstallTools();
    // The sidecars go first, for a user's init container may wait for the workers by ssh.
    for (const Json& container : At(spec_, "initContainers")) sidecars_.push_back(container);
    spec_["initContainers"] = std::move(sidecars_);
    return {{"metadata", metadata_}, {"spec", spec_}};
  }

  // The tools know it even where the environment has been cleared.
  void TellTools(const char* name, const std::string& value) {
    SetVariable(main_, name, value);
    tools_variables_.push_back(Cat(name, "=", value));
  }

  void Identify(const char* role, std::optional<int64_t> index, const std::string& restart_policy) {
    metadata_["labels"].update(job_.Labels());
    metadata_["labels"][kRoleLabel] = role;
    if (index) metadata_["labels"][kIndexLabel] = Cat(*index);
    SetVariable(main_, "K_MPI_JOB_ROLE", role);
    spec_["restartPolicy"] = restart_policy;
    spec_["hostname"] = name_;
    spec_["subdomain"] = job_.name;
    if (At(spec_, "hostNetwork") == true && Text(spec_, "dnsPolicy") != "None")
      spec_["dnsPolicy"] = "ClusterFirstWithHostNet";
    // Ranks find each other by their bare host names.
    spec_["dnsConfig"]["searches"].push_back(
        Cat(job_.name, ".", job_.space, ".svc.", settings_.cluster_domain));
    JoinPodGroup(job_, settings_, metadata_, spec_);
  }

  void AddTools(const std::string& controller) {
    // A volume of the template's own has keys for something else.
    const bool gives_keys = kube::Find(At(spec_, "volumes"), "name", kKeysVolume).is_null();
    if (gives_keys) AddKeys();
    for (const char* list : {"initContainers", "containers"}) {
      if (!spec_.contains(list)) continue;
      for (Json& container : spec_[list]) {
        const bool has_keys =
            gives_keys && !kube::Find(At(container, "volumeMounts"), "name", kKeysVolume).is_null();
        if (has_keys || &container == &main_) GiveTools(container);
      }
    }
    MountEmpty(main_, "muster-run", kRunDirectory);
    PlaceTool(main_, "sshd", "/usr/sbin");
    TellTools("MUSTER_CONTROLLER", controller);
    TellTools("MUSTER_CERTS", kCertificates);
  }

  void AddHostFile() {
    AddVolume(kHostsVolume, "configMap", {{"name", job_.ConfigName()}, {"defaultMode", 0555}});
    Mount(main_, kHostsVolume, "/etc/mpi", /*read_only=*/true);
    TellTools("MUSTER_POD_HOSTFILE", kHostFile);
  }

  void AddController() {
    Json& controller = AddSidecar(
        "controller", job_.ControllerPort(),
        {Cat("--listen=0.0.0.0:", job_.ControllerPort()), "--state=/.muster/state/store"});
    MountEmpty(controller, "muster-state", "/.muster/state");
  }

  void AddAgent(const std::string& controller) {
    Json& agent = AddSidecar(
        "agent", job_.AgentPort(),
        {"--sidecar", "--controller=" + controller, Cat("--listen=[$(POD_IP)]:", job_.AgentPort()),
         "--name=" + name_, Cat("--run-dir=", kRunDirectory), "--memory=$(MEMORY)B", "--users=*"});
    if (job_.slots > 0) agent["args"].push_back(Cat("--slots=", job_.slots));
    const Json address = {{"fieldRef", {{"fieldPath", "status.podIP"}}}};
    const Json limit = {{"containerName", Text(main_, "name")}, {"resource", "limits.memory"}};
    agent["env"] = {{{"name", "POD_IP"}, {"valueFrom", address}},
                    {{"name", "MEMORY"}, {"valueFrom", {{"resourceFieldRef", limit}}}}};
    MountEmpty(agent, "muster-run", kRunDirectory);
    TellTools("MUSTER_POD_NODE", name_);
    RedirectProbes();
  }

 private:
  void GiveTools(Json& container) {
    Mount(container, "muster-tools", kTools, /*read_only=*/true);
    PlaceTool(container, "muster", "/usr/local/sbin");
    PlaceTool(container, "ssh", "/usr/bin");
    Mount(container, "muster-tools", "/etc/dpkg/dpkg.cfg.d/muster", /*read_only=*/true, "dpkg.cfg");
    Mount(container, "muster-tools", "/etc/rpm/macros.muster", /*read_only=*/true, "rpm-macros");
    MountCertificate(container, "admin");
  }

  // Nothing uses these files, but set-up steps copy them. Some mount mpi-operator's Secret for
  // that.
  void AddKeys() {
    const Json files = {Item("ssh-privatekey", "id_rsa"), Item("ssh-publickey", "id_rsa.pub"),
                        Item("ssh-publickey", "authorized_keys")};
    AddVolume(kKeysVolume, "secret", {{"secretName", job_.SecretName()}, {"items", files}});
    Mount(main_, kKeysVolume, Text(job_.object, "spec.sshAuthMountPath", "/root/.ssh"),
          /*read_only=*/true);
    for (Json& volume : spec_["volumes"]) {
      if (Text(volume, "secret.secretName") != job_.name + "-ssh") continue;
      volume["secret"]["secretName"] = job_.SecretName();
      volume["secret"].emplace("items", Json{Item("ssh-privatekey", "ssh-privatekey"),
                                             Item("ssh-publickey", "ssh-publickey")});
    }
  }

  // The kubelet waits for the hook. An init container would cost it another second.
  void InstallTools() {
    Json& sidecar = sidecars_.front();
    Json command = {"/usr/libexec/muster/muster-pod", "--install", kTools};
    for (const std::string& variable : tools_variables_) command.push_back(variable);
    sidecar["lifecycle"]["postStart"]["exec"]["command"] = std::move(command);
    MountEmpty(sidecar, "muster-tools", kTools);
  }

  // The reference lasts until the next one is added.
  Json& AddContainer(const std::string& name) {
    Json container = {{"name", name},
                      {"image", settings_.image},
                      {"imagePullPolicy", settings_.pull_policy},
                      {"terminationMessagePolicy", "FallbackToLogsOnError"},
                      {"securityContext", SecurityContext()}};
    // A pod that has resources as a whole shares them, and may have no room for ours.
    if (At(spec_, "resources").empty()) container["resources"] = Json::parse(settings_.resources);
    return sidecars_.emplace_back(std::move(container));
  }

  // It has no probe, which the user's containers would have to wait for.
  Json& AddSidecar(const std::string& daemon, int port, std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {daemon, "--in-mpijob", Cat("--certs=", kCertificates)});
    Json& sidecar = AddContainer("muster-" + daemon);
    sidecar["restartPolicy"] = "Always";
    sidecar["args"] = arguments;
    // On the host's network, this has the scheduler keep pods with the same port apart.
    sidecar["ports"].push_back({{"containerPort", port}});
    MountCertificate(sidecar, daemon);
    return sidecar;
  }

  // What the restricted profile asks for. The user is the first container's if that is known and
  // is not root, and otherwise that of Muster's image.
  Json SecurityContext() const {
    constexpr int64_t kImagesUser = 65532;
    Json context = {{"allowPrivilegeEscalation", false},
                    {"capabilities", {{"drop", Json::array({"ALL"})}}},
                    {"readOnlyRootFilesystem", true},
                    {"runAsNonRoot", true}};
    if (At(spec_, "securityContext.seccompProfile").is_null())
      context["seccompProfile"]["type"] = "RuntimeDefault";
    for (const char* key : {"runAsUser", "runAsGroup"}) {
      const std::string path = Cat("securityContext.", key);
      const int64_t id = Number(main_, path, Number(spec_, path, -1));
      if (id >= 0) context[key] = id;
    }
    if (At(context, "runAsUser") == 0) context["runAsUser"] = kImagesUser;
    return context;
  }

  void AddVolume(const std::string& name, const char* kind, const Json& source) {
    if (kube::Find(At(spec_, "volumes"), "name", name).is_null())
      spec_["volumes"].push_back({{"name", name}, {kind, source}});
  }

  void MountEmpty(Json& container, const char* volume, const char* path) {
    AddVolume(volume, "emptyDir", Json::object());
    Mount(container, volume, path, /*read_only=*/false);
  }

  // Each container sees only its own key.
  void MountCertificate(Json& container, const std::string& holder) {
    const std::string volume = Cat("muster-", holder, "-tls");
    const Json items = {Item("ca.crt", "ca.crt"), Item(holder + ".crt", "tls.crt"),
                        Item(holder + ".key", "tls.key")};
    AddVolume(volume, "secret", {{"secretName", job_.SecretName()}, {"items", items}});
    Mount(container, volume, kCertificates, /*read_only=*/true);
  }

  // An image without sshd may not say which port that has, and a user may not be allowed port 22.
  // The agent listens on its own once `sshd` has been called.
  void RedirectProbes() {
    for (const char* probe : {"startupProbe", "readinessProbe", "livenessProbe"}) {
      const Json& port = At(At(main_, probe), "tcpSocket.port");
      const Json& number = port.is_string()
                               ? At(kube::Find(At(main_, "ports"), "name", port), "containerPort")
                               : port;
      if (number != 22 && number != 2222) continue;
      main_[probe]["tcpSocket"]["port"] = job_.AgentPort();
    }
    // Ranks outlive their agent, which they would not if its absence ended their container.
    if (At(main_, "livenessProbe.tcpSocket.port") == job_.AgentPort()) main_.erase("livenessProbe");
  }

  const Job& job_;
  const Settings& settings_;
  std::string name_;
  Json metadata_;
  Json spec_;
  Json& main_;
  Json sidecars_;
  std::vector<std::string> tools_variables_;
};

// Open MPI takes its own parameters from the launcher.
std::string VariablesOfWorkers(const Job& job) {
  std::vector<std::string> names;
  for (const Json& variable : At(job.WorkersContainer(), "env")) {
    if (!Text(variable, "name").starts_with("OMPI_")) names.push_back(Text(variable, "name"));
  }
  return absl::StrJoin(names, ",");
}

// For the scripts that read them, and for a real mpirun.
void DescribeHosts(const Job& job, Json& launcher) {
  if (job.implementation == "OpenMPI") {
    SetVariable(launcher, "OMPI_MCA_orte_default_hostfile", kHostFile);
    SetVariable(launcher, "OMPI_MCA_orte_keep_fqdn_hostnames", "true");
    SetVariable(launcher, "OMPI_MCA_orte_set_default_slots", Cat(job.slots));
  } else if (job.implementation == "Intel") {
    SetVariable(launcher, "I_MPI_HYDRA_HOST_FILE", kHostFile);
    SetVariable(launcher, "I_MPI_PERHOST", Cat(job.slots));
  } else {
    SetVariable(launcher, "HYDRA_HOST_FILE", kHostFile);
  }
}

// `launch` puts Muster's tools first in PATH. An image's entrypoint is unknown here, so it goes
// before `args` only where they are plainly a command.
void WrapCommand(const Job& job, Json& launcher) {
  static const std::set<std::string> commands = {"mpirun", "mpiexec", "sh", "bash", "dash", "zsh"};
  const char* key = At(launcher, "command").empty() ? "args" : "command";
  const Json& words = At(launcher, key);
  const std::string first = !words.empty() && words[0].is_string() ? words[0] : "";
  if (key == std::string_view("command") || commands.contains(first.substr(first.rfind('/') + 1))) {
    Json wrapped = Json::array({Tool("launch")});
    if (job.launcher_is_worker) wrapped.push_back("--worker");
    wrapped.insert(wrapped.end(), words.begin(), words.end());
    launcher[key] = std::move(wrapped);
  } else if (job.launcher_is_worker && At(launcher, "lifecycle.postStart").is_null()) {
    launcher["lifecycle"]["postStart"]["exec"]["command"] = Json::array({Tool("sshd")});
  }
}

}  // namespace

Json WorkerPod(const Job& job, const Settings& settings, int64_t index,
               const std::string& controller_ip) {
  const bool is_ipv6 = controller_ip.find(':') != std::string::npos;
  const std::string controller =
      Cat(is_ipv6 ? Cat("[", controller_ip, "]") : controller_ip, ":", kServicePort);
  PodBuilder pod(job, settings, job.worker, job.WorkerName(index));
  pod.Identify("worker", index + (job.launcher_is_worker ? 1 : 0),
               Text(job.worker, "restartPolicy", "Never"));
  pod.AddTools(controller);
  pod.AddAgent(controller);
  if (At(pod.main(), "command").empty() && At(pod.main(), "args").empty())
    pod.main()["command"] = {Tool("sshd"), "-D"};
  Json object = pod.Build();
  object.update(job.NewObject(job.WorkerName(index)), /*merge_objects=*/true);
  return object;
}

Json LauncherJob(const Job& job, const Settings& settings) {
  const std::string controller = Cat("127.0.0.1:", job.ControllerPort());
  PodBuilder pod(job, settings, job.launcher, job.LauncherName());
  pod.Identify(
      "launcher", job.launcher_is_worker ? std::optional<int64_t>(0) : std::nullopt,
      // With OnFailure, a Job counts the restarts of sidecars as failures, and at its limit it
      // deletes the pod with the job's output. With Never it tries again in a new pod.
      At(job.policy, "backoffLimit") == 0 ? "Never" : Text(job.launcher, "restartPolicy", "Never"));
  pod.AddTools(controller);
  PlaceTool(pod.main(), "mpirun", "/usr/local/sbin");
  PlaceTool(pod.main(), "mpiexec", "/usr/local/sbin");
  pod.AddHostFile();
  pod.TellTools("MUSTER_POD_WORKERS_VARIABLES", VariablesOfWorkers(job));
  pod.AddController();
  if (job.launcher_is_worker) {
    pod.AddAgent(controller);
  } else {
    // Many images ask for every GPU of the node.
    SetVariable(pod.main(), "NVIDIA_VISIBLE_DEVICES", "");
    SetVariable(pod.main(), "NVIDIA_DRIVER_CAPABILITIES", "");
  }
  DescribeHosts(job, pod.main());
  WrapCommand(job, pod.main());
  // A script that fails before it gets to mpirun has only its output to say why.
  pod.main().emplace("terminationMessagePolicy", "FallbackToLogsOnError");

  Json object = job.NewObject(job.LauncherName());
  // Two launchers at once would be two controllers behind one address.
  object["spec"] = {{"template", pod.Build()}, {"podReplacementPolicy", "Failed"}};
  if (job.policy.contains("backoffLimit"))
    object["spec"]["backoffLimit"] = job.policy["backoffLimit"];
  // At its deadline a Job deletes the pod with its log, so the operator gets there first.
  const int64_t margin =
      30 + Number(job.launcher, "template.spec.terminationGracePeriodSeconds", 30);
  if (const int64_t seconds = Number(job.policy, "activeDeadlineSeconds", -1); seconds >= 0)
    object["spec"]["activeDeadlineSeconds"] = seconds + margin;
  return object;
}

}  // namespace muster::mpijob
