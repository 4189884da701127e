// mpirun and mpiexec in an MPIJob's launcher.

#include <fcntl.h>

#include <algorithm>

#include "cli/commands/commands.h"
#include "cli/commands/singleton.h"
#include "cli/pod/pod.h"
#include "cli/pod/workers.h"
#include "cli/remote/host_lists.h"
#include "common/base/posix.h"
#include "common/spec/gpu_visibility.h"
#include "common/spec/hosts.h"
#include "common/spec/variable_names.h"
#include "common/spec/words.h"

namespace muster::cli::pod {
namespace {

// The operator lists here those that the workers' template sets.
constexpr const char* kWorkersVariables = "MUSTER_POD_WORKERS_VARIABLES";

// These describe the launcher's container. Each worker has its own.
constexpr const char* kOfLauncher[] = {
    "K_MPI_JOB_ROLE",  "MUSTER_CERTS",    "MUSTER_CONTROLLER",      "MUSTER_POD_HOSTFILE",
    "MUSTER_POD_NODE", kWorkersVariables, "NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES"};

// The kubelet makes the file, and puts what it holds into the container's status.
void LeaveTerminationMessage(const std::string& message) {
  const std::string named(GetEnv("MUSTER_POD_TERMINATION_LOG"));
  const Fd file(
      open(named.empty() ? "/dev/termination-log" : named.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
  if (file) WriteAll(file.get(), Printable(message));
}

int GiveUp(const absl::Status& status) {
  LeaveTerminationMessage(Cat(status.message()));
  return ExitStatusOf(status);
}

void CallOwnHostByItsNode(google::protobuf::RepeatedPtrField<v1::Host>& hosts) {
  const std::string host_name = DefaultNodeName();
  for (v1::Host& host : hosts) {
    if (host.name() == host_name) host.set_name(OwnNode());
  }
}

// A launcher that holds no ranks has no agent, and yet a script may run a step of its own there.
bool StaysInLauncher(const v1::JobSpec& spec) {
  const std::string own = OwnNode();
  const std::vector<v1::Host> hosts = HostsNamedIn(spec);
  const auto is_own = [&](const v1::Host& host) { return spec::MayBeSameHost(host.name(), own); };
  if (hosts.empty()) return ListedWorkers().empty() && !GetEnv("MUSTER_POD_HOSTFILE").empty();
  return std::ranges::all_of(hosts, is_own) && !spec::HostIndex(ListedWorkers()).Has(own);
}

bool IsForHydra() {
  return !GetEnv("HYDRA_HOST_FILE").empty() || !GetEnv("I_MPI_HYDRA_HOST_FILE").empty();
}

// Hydra passes these on, and scripts set them for that. Muster would leave ranks the image's.
void PassPathsAsHydraDoes(v1::JobSpec& spec) {
  google::protobuf::RepeatedPtrField<v1::EnvironmentDirective> directives;
  for (const auto& [name, value] : spec.environment()) {
    if (!spec::Matches(spec::kOfFileSystem, name)) continue;
    v1::EnvironmentDirective& directive = *directives.Add();
    directive.set_name(name);
    directive.set_value(value);
  }
  directives.MergeFrom(spec.environment_directives());
  spec.mutable_environment_directives()->Swap(&directives);
}

// Manifests count on what their own launcher does. Hydra passes every variable on, Open MPI's
// mpirun hardly any, and neither passes limits.
void LeaveWorkersTheirOwn(v1::JobSpec& spec) {
  for (const char* name : kOfLauncher) spec.mutable_environment()->erase(name);
  spec.clear_limits();
  if (IsForHydra()) return PassPathsAsHydraDoes(spec);
  for (const char* name : kGpuVariables) spec.mutable_environment()->erase(name);
  for (const std::string& name : spec::Split(std::string(GetEnv(kWorkersVariables)), ','))
    spec.mutable_environment()->erase(name);
}

// Nothing if the workers are no longer those that were `listed` when the arguments were read.
std::optional<int> RunOnWorkers(RunArguments arguments, const std::vector<std::string>& listed,
                                bool& interrupted) {
  CallOwnHostByItsNode(*arguments.spec.mutable_placement()->mutable_hosts());
  for (v1::App& app : *arguments.spec.mutable_apps()) CallOwnHostByItsNode(*app.mutable_hosts());
  if (StaysInLauncher(arguments.spec)) arguments.connection.no_service = true;
  absl::StatusOr<Launch> launch = Launch::Prepare(std::move(arguments), /*attached=*/true);
  if (!launch.ok()) return GiveUp(launch.status());
  if (!launch->client->embedded()) {
    if (const absl::Status status = AwaitWorkers(*launch, ListedWorkers); !status.ok())
      return GiveUp(status);
    if (ListedWorkers() != listed) return std::nullopt;
    LeaveWorkersTheirOwn(launch->spec());
  }
  // The workers are this job's alone, so one mpirun does not queue behind another.
  if (!launch->spec().placement().no_oversubscribe()) launch->spec().set_oversubscribe(true);
  launch->on_refusal = [](const absl::Status& status) {
    LeaveTerminationMessage(Cat(status.message()));
  };
  const int status = launch->Follow([](const v1::Job& job) {
    // A script that has gone on after a failure does not end because of that one.
    LeaveTerminationMessage(job.state() == v1::JOB_STATE_FAILED ? job.result().message() : "");
    return ExitStatusOf(job);
  });
  interrupted = launch->interrupted;
  return status;
}

}  // namespace

int Mpirun(const std::string& name, std::span<const std::string> words) {
  const absl::StatusOr<std::string> directory = WorkingDirectory();
  if (!directory.ok() || WordsForSingleton(words)) return Run(name, words);
  const std::vector<std::string> listed = ListedWorkers();
  absl::StatusOr<RunArguments> arguments =
      ParseRunArguments(words, *directory, /*attached=*/true, name);
  if (!arguments.ok()) LeaveTerminationMessage(Cat(name, ": ", arguments.status().message()));
  // What starts no job is answered as anywhere else.
  if (!arguments.ok() || arguments->action != RunArguments::Action::kLaunch)
    return Run(name, words);
  bool interrupted = false;
  const std::optional<int> status = RunOnWorkers(*std::move(arguments), listed, interrupted);
  return status ? ExitOrDieOfInterrupt(*status, interrupted) : Mpirun(name, words);
}

}  // namespace muster::cli::pod
